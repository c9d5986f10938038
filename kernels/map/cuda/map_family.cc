#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/map/cuda/reader_source.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

struct Policy {
  int vector_bytes;
  int unroll;
  int threads;

  friend bool operator==(const Policy&, const Policy&) = default;
};

constexpr Policy kPlain{1, 1, 256};
constexpr std::array<Policy, 11> kPolicies{{{16, 1, 128},
                                            {16, 1, 256},
                                            {16, 2, 128},
                                            {16, 2, 256},
                                            {16, 2, 512},
                                            {16, 4, 128},
                                            {16, 4, 256},
                                            {8, 4, 256},
                                            {4, 1, 128},
                                            {1, 4, 256},
                                            kPlain}};

// An SM needs about this much in flight to cover the latency of memory at full bandwidth.
constexpr int kLeastBytesInFlight = 32 << 10;
constexpr int kThreadsPerSm = 2048;

int LanesOf(const Structure& structure, int vector_bytes) {
  return std::max(structure.lanes * vector_bytes / kVectorBytes, 1);
}

Walk WalkOf(const Structure& structure, int lanes) {
  return lanes == 1 && structure.walk != Walk::kScatter ? Walk::kEven : structure.walk;
}

int64_t ChunksPerRow(const Map& map, int lanes) {
  return CeilDiv(map.extents.back() + lanes - 1, lanes);
}

int64_t ChunksOf(const Map& map, const Structure& structure, int lanes) {
  const int64_t count = Product(map.extents);
  if (WalkOf(structure, lanes) != Walk::kRows) return CeilDiv(count, lanes);
  return count / map.extents.back() * ChunksPerRow(map, lanes);
}

int64_t BlocksOf(const Map& map, const Structure& structure, const Policy& policy) {
  return CeilDiv(ChunksOf(map, structure, LanesOf(structure, policy.vector_bytes)),
                 int64_t{policy.unroll} * policy.threads);
}

// Whether wide accesses are wasted: most lanes of a chunk would lie outside its row.
bool PrefersLanes(const Map& map, const Structure& structure) {
  return structure.walk == Walk::kScatter ||
         (structure.walk == Walk::kRows && map.extents.back() < structure.lanes);
}

Policy Favourite(const Task& task) {
  const Map& map = task.form<Maps>().maps[0];
  const Structure& structure = task.form<Maps>().structures[0];
  if (PrefersLanes(map, structure)) return {1, 4, 256};
  // Looking for seams costs a block the same however many chunks it has, so it calls for more. So
  // does a map that reads little, since then its time goes on starting blocks.
  const auto streams =
      std::ranges::count_if(structure.streams, [](const Stream& s) { return s.step != 0; });
  const bool by_lane = structure.walk == Walk::kShortRows || map.reader == Reader::kUnravel ||
                       structure.index_per_lane;
  const int unroll = by_lane || streams > 2 ? 1 : (streams == 0 || !structure.seamless ? 4 : 2);
  const Policy deep{16, unroll, 256};
  const bool fills_chip = BlocksOf(map, structure, deep) >= 8 * int64_t{task.device.processors};
  return fills_chip ? deep : Policy{16, 1, 128};
}

std::string WhyPruned(const Task& task, const Policy& policy) {
  const Map& map = task.form<Maps>().maps[0];
  const Structure& structure = task.form<Maps>().structures[0];
  const int64_t sms = task.device.processors;
  if (policy.unroll > 1 && BlocksOf(map, structure, policy) < sms) return "it leaves SMs idle";
  const int64_t thread_bytes =
      map.output.element_bytes() * LanesOf(structure, policy.vector_bytes) * policy.unroll;
  const bool is_bound_by_memory = task.least_bytes() > 8 * sms * kLeastBytesInFlight;
  if (is_bound_by_memory && thread_bytes * kThreadsPerSm < kLeastBytesInFlight &&
      !PrefersLanes(map, structure)) {
    return "it keeps too few bytes in flight to fill the memory bus";
  }
  return "";
}

std::string OutputSource(KernelBuilder& kernel, const Map& map, const Structure& structure,
                         int lanes) {
  const std::vector<std::string> fields{
      kernel.Pointer("out", map.output),
      kernel.Indices("out_strides", map.output.strides),
      kernel.Divisors("extents", map.extents),
      kernel.Divisor("chunks_per_row", ChunksPerRow(map, lanes)),
      kernel.Index("chunks", ChunksOf(map, structure, lanes)),
      kernel.Index("rows", Product(map.extents) / map.extents.back())};
  return absl::Substitute("MapOutput<$0, $1, $2>{$3}", Spell(map.output.element),
                          Spell(kernel.index()), map.rank(), absl::StrJoin(fields, ", "));
}

Variant VariantOf(const Policy& policy) {
  return {CudaMapFamily().name(),
          {{"v", policy.vector_bytes}, {"u", policy.unroll}, {"t", policy.threads}}};
}

// A map gathers a transpose lane by lane, which takes twice the instructions that memory allows.
bool IsTransposedByAnother(const Task& task) {
  return std::ranges::any_of(
      std::array{&CudaChannelsFamily(), &CudaTransposeFamily()}, [&](const Family* family) {
        return std::ranges::count(family->SpaceOf(task).seeds, Prior::kFavourite, &Offer::prior) >
               0;
      });
}

class MapKernels final : public Family {
 public:
  MapKernels()
      : Family("map",
               SourcesOf({"kernels/map/cuda/affine_reader.cuh", "kernels/map/cuda/finders.cuh",
                          "kernels/map/cuda/unravel_reader.cuh", "kernels/map/cuda/map.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Policy favourite = Favourite(task);
    const bool& is_transposed = task.form<Maps>().structures[0].transposition.has_value();
    std::vector<Offer> offers;
    for (const Policy& policy : kPolicies) {
      Offer& offer = offers.emplace_back();
      offer.variant = VariantOf(policy);
      offer.plain = policy == kPlain;
      if (policy == favourite) {
        offer.prior = IsTransposedByAnother(task) ? Prior::kOutsider : Prior::kFavourite;
        continue;
      }
      const bool is_near =
          policy.vector_bytes == kVectorBytes && 2 * policy.unroll >= favourite.unroll;
      offer.prior = is_near && !is_transposed ? Prior::kGood : Prior::kOutsider;
      offer.pruned = WhyPruned(task, policy);
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    static constexpr std::array kWalks{"kEven", "kFlat", "kShortRows", "kRows", "kScatter"};
    const Policy policy{variant.Get("v"), variant.Get("u"), variant.Get("t")};
    Recipe recipe;
    for (size_t i = 0; i < task.form<Maps>().maps.size(); ++i) {
      const Map& map = task.form<Maps>().maps[i];
      const Structure& structure = task.form<Maps>().structures[i];
      const int lanes = LanesOf(structure, policy.vector_bytes);
      KernelBuilder kernel(task, *this, variant);
      const std::string output = OutputSource(kernel, map, structure, lanes);
      std::string reader = ReaderSource(kernel, map, structure);
      if (!structure.seamless && lanes > 1) {
        absl::StrAppend(&reader, ", ",
                        kernel.Shared("seams", Type::Scalar(Element::kI32),
                                      1 + policy.unroll * policy.threads));
      }
      const std::string body = absl::Substitute(
          "Map<Walk::$0, $1, $2, $3, $4>(\n      $5,\n      $6)",
          kWalks[static_cast<int>(WalkOf(structure, lanes))], lanes, Spell(structure.seamless),
          policy.unroll, policy.threads, output, reader);
      kernel.AppendTo(recipe, BlocksOf(map, structure, policy), policy.threads, body);
    }
    return recipe;
  }
};

}  // namespace

const Family& CudaMapFamily() {
  static const MapKernels family;
  return family;
}

void AppendMap(Recipe& recipe, const Task& task, Map map) {
  const Task part{task.call, LowerToMaps({std::move(map)}), task.wide_index, task.device};
  Recipe built = CudaMapFamily().Build(part, VariantOf(Favourite(part)));
  recipe.sources.merge(built.sources);
  recipe.program.steps.push_back(std::move(built.program.steps[0]));
}

}  // namespace skud
