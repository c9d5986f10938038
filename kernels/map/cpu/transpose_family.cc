#include <algorithm>
#include <cstdlib>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/map/cpu/runs.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

constexpr int64_t kLineBytes = 64;
constexpr int kMostChannels = 8;

// A transposing copy, as a matrix for each step of some outer loops. The loops' tensors are the
// output and the input.
struct Matrices {
  explicit Matrices(const Task& task) : map(task.form<Maps>().maps[0]) {
    outer = LoopsOver(map.extents, {map.output.strides, map.inputs[0].strides});
    const int across =
        map.rank() - 1 -
        task.form<Maps>().structures[0].transposition.value_or(Transposition{}).across;
    rows = outer[0];
    columns = outer[across];
    outer.erase(outer.begin() + across);
    outer.erase(outer.begin());
  }

  // A key holds extents rounded up to a power of two, so it settles this.
  bool has_channels() const { return std::min(rows.extent, columns.extent) <= kMostChannels; }

  const Map& map;
  Loop rows;     // Of the input, which the output has contiguous.
  Loop columns;  // Contiguous in the input.
  std::vector<Loop> outer;
};

bool IsTransposing(const Task& task) {
  return task.form<Maps>().structures.size() == 1 && task.form<Maps>().structures[0].transposition;
}

class TransposeKernels final : public Family {
 public:
  TransposeKernels() : Family("transpose", SourcesOf({"kernels/map/cpu/transpose.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (!IsTransposing(task)) return {};
    std::vector<Offer> offers =
        Combinations(name(), {{"r", {{512}, {256, Prior::kGood}, {1024, Prior::kGood}}},
                              {"c", {{256}, {512, Prior::kGood}}},
                              GrainKnob(task),
                              StreamKnob(task)});
    if (Matrices(task).has_channels()) {
      Demote(offers, Prior::kOutsider, "its tiles would be mostly empty");
    } else {
      ChoosePlain(offers);
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Matrices m(task);
    const int64_t size = m.map.output.element_bytes();
    const int64_t tile_rows = variant.Get("r") / size;
    const int64_t tile_columns = variant.Get("c") / size;
    const int64_t out_stride = m.columns.strides[0];
    const int64_t in_stride = m.rows.strides[1];
    std::vector<Loop> loops{
        {CeilDiv(m.columns.extent, tile_columns),
         {tile_columns * out_stride, tile_columns, 0, tile_columns}},
        {CeilDiv(m.rows.extent, tile_rows), {tile_rows, tile_rows * in_stride, tile_rows, 0}}};
    loops.insert(loops.end(), m.outer.begin(), m.outer.end());
    const bool streams = variant.Get("s") != 0;

    HostBuilder kernel(task, *this, variant);
    kernel.Pointer("out", m.map.output);
    kernel.Pointer("in", m.map.inputs[0]);
    kernel.Nest("nest", loops, 4);
    kernel.Index("rows", m.rows.extent);
    kernel.Index("columns", m.columns.extent);
    kernel.Index("out_stride", out_stride);
    kernel.Index("in_stride", in_stride);
    kernel.Index("tile_rows", tile_rows);
    kernel.Index("tile_columns", tile_columns);
    kernel.Index("streams", streams ? 1 : 0);
    kernel.Index("prefetches", task.stays_in_cache() ? 0 : 1);
    Dims strides = m.map.output.strides;
    strides.pop_back();
    const auto keeps_lines = [&](int64_t stride) { return stride * size % kLineBytes == 0; };
    kernel.Index("keeps_lines", std::ranges::all_of(strides, keeps_lines) ? 1 : 0);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {"kernels/map/cpu/transpose.simd.h"},
        absl::Substitute("Transpose<$0>(a, begin, end, scratch)", Spell(m.map.output.element)),
        StepsOf(loops),
        2 * size * std::min(tile_rows, m.rows.extent) * std::min(tile_columns, m.columns.extent),
        (task.device.host.vector_bytes / size) * (variant.Get("r") + 3 * kLineBytes));
    return recipe;
  }
};

class ChannelsKernels final : public Family {
 public:
  ChannelsKernels() : Family("channels", SourcesOf({"kernels/map/cpu/channels.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (!IsTransposing(task) || !Matrices(task).has_channels()) return {};
    std::vector<Offer> offers =
        Combinations(name(), {GrainKnob(task), StreamKnob(task), PrefetchKnob(task)});
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Matrices m(task);
    const bool joins = m.rows.extent < m.columns.extent;
    const Loop& channels = joins ? m.rows : m.columns;
    std::vector<Loop> loops = m.outer;
    loops.insert(loops.begin(), joins ? m.columns : m.rows);
    const int64_t size = m.map.output.element_bytes();
    const int64_t pixel_step = loops[0].strides[joins ? 0 : 1];
    const bool is_near =
        joins ? pixel_step == channels.extent : pixel_step > 1 && pixel_step <= kMostChannels;

    HostBuilder kernel(task, *this, variant);
    kernel.Pointer("out", m.map.output);
    kernel.Pointer("in", m.map.inputs[0]);
    kernel.Index("plane_stride", channels.strides[joins ? 1 : 0]);
    kernel.Indices("ahead", {BytesAhead(loops, 1, size, variant.Get("p"))});
    Recipe recipe;
    AppendRuns(recipe, kernel, variant, loops, 2 * size * channels.extent,
               {"kernels/map/cpu/channels.simd.h"},
               absl::Substitute(
                   "$0Channels<$1, $2>(a, begin, end)", joins ? "Join" : "Split", channels.extent,
                   SpellStep(is_near ? std::optional<int>(pixel_step) : std::nullopt)));
    return recipe;
  }
};

}  // namespace

const Family& CpuTransposeFamily() {
  static const TransposeKernels family;
  return family;
}

const Family& CpuChannelsFamily() {
  static const ChannelsKernels family;
  return family;
}

}  // namespace skud
