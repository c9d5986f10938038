#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/index_add/families.h"

namespace skud {

namespace {

// Sums that are wider than the output are kept in this much scratch memory.
constexpr int64_t kScratchBytes = 1 << 20;

// Each tile reads all the indices, so there are no more than the threads need.
constexpr int64_t kTilesPerThread = 2;

class IndexAddKernels final : public Family {
 public:
  IndexAddKernels() : Family("indexadd", SourcesOf({"kernels/index_add/cpu/index_add.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    std::vector<Offer> offers = Combinations(
        name(), {{"w", {{4096}, {256, Prior::kGood}, {1024, Prior::kGood}}}, GrainKnob(task)});
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const IndexAdd& add = task.form<IndexAdd>();
    std::vector<Loop> loops =
        LoopsOver(add.extents, {add.output.strides, add.x.strides, add.source.strides});
    const auto indexed = loops.end() - 1 - add.dim;
    const Loop along = std::move(*indexed);
    Loop across{1, {1, 1, 1}};
    const bool is_last = indexed == loops.begin();
    loops.erase(indexed);
    if (!is_last) {
      across = loops.front();
      loops.erase(loops.begin());
    }
    const int64_t size = add.output.element_bytes();
    const int64_t sum_size = Bits(MathElement(add.output.element)) / 8;
    const int64_t width = std::min(variant.Get("w") / sum_size, across.extent);
    loops.insert(loops.begin(), {CeilDiv(across.extent, width),
                                 {width * across.strides[0], width * across.strides[1],
                                  width * across.strides[2], 0, width}});
    const int64_t wanted = variant.Get("g") == 0 ? 1 : kTilesPerThread * task.device.processors;
    int64_t places = CeilDiv(along.extent, CeilDiv(wanted, StepsOf(loops)));
    if (sum_size != size) places = std::min(places, kScratchBytes / (width * sum_size));
    loops.insert(loops.begin(),
                 {CeilDiv(along.extent, places),
                  {places * along.strides[0], places * along.strides[1], 0, places}});

    HostBuilder kernel(task, *this, variant);
    kernel.Pointer("out", add.output);
    kernel.Pointer("x", add.x);
    kernel.Pointer("source", add.source);
    kernel.Pointer("indices", add.indices);
    kernel.Index("index_step", add.indices.strides[0]);
    kernel.Index("terms", add.terms);
    kernel.Nest("nest", loops, 5);
    kernel.Indices("along", along.strides);
    kernel.Indices("across", across.strides);
    kernel.Index("places", along.extent);
    kernel.Index("columns", across.extent);
    kernel.Index("tile_places", places);
    kernel.Index("tile_columns", width);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {"kernels/index_add/cpu/index_add.simd.h"},
        absl::Substitute("AddIndexed<$0>(a, begin, end, scratch)", Spell(add.output.element)),
        StepsOf(loops), (2 * places + add.terms) * width * size,
        sum_size != size ? kScratchBytes : 0);
    return recipe;
  }
};

}  // namespace

const Family& CpuIndexAddFamily() {
  static const IndexAddKernels family;
  return family;
}

}  // namespace skud
