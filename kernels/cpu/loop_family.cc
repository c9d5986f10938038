#include "kernels/cpu/loop_family.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/arithmetic.h"
#include "kernels/cpu/chain.h"
#include "kernels/cpu/common.h"
#include "kernels/cpu/row.h"
#include "kernels/cpu/sums.h"
#include "kernels/lowering/lower.h"

namespace skud {

const SourceSet& LoopSources();

namespace {

// A long row is cut into pieces of this many elements, so that threads can share it.
constexpr int64_t kRowPiece = 1 << 14;

// A thread takes some tens of microseconds to wake, in which one core moves about this much.
constexpr int64_t kLeastBytesPerThread = 256 << 10;

// The outer dim along which the first input moves least: with the inner dim, it spans a block.
int AcrossDim(const Map& map) {
  int across = map.rank() - 2;
  if (map.inputs.empty() || map.reader == Reader::kUnravel) return across;
  const Dims& strides = map.inputs[0].strides;
  for (int d = 0; d < map.rank() - 1; ++d) {
    if (strides[d] != 0 && std::abs(strides[d]) < std::abs(strides[across])) across = d;
  }
  return across;
}

void RunMap(const Map& map, Crew crew, int side, void* const* pointers) {
  const RowFunction run_row = RowFunctionFor(map);
  const int inner = map.rank() - 1;
  const int rows_dim = side > 0 ? AcrossDim(map) : inner - 1;  // -1 for a map of one row.
  Dims block(map.rank(), 1);
  block[inner] = side > 0 && rows_dim >= 0 ? side : kRowPiece;
  if (rows_dim >= 0) block[rows_dim] = side > 0 ? side : CeilDiv(kRowPiece, map.extents[inner]);
  Dims counts(map.rank());
  for (int d = 0; d <= inner; ++d) counts[d] = CeilDiv(map.extents[d], block[d]);

  crew.ForEach(Product(counts), [&](int64_t i) {
    Dims at = Unravel(i, counts);
    for (int d = 0; d <= inner; ++d) at[d] *= block[d];
    const int64_t length = std::min(block[inner], map.extents[inner] - at[inner]);
    const int64_t rows =
        rows_dim < 0 ? 1 : std::min(block[rows_dim], map.extents[rows_dim] - at[rows_dim]);
    for (int64_t row = 0; row < rows; ++row) {
      run_row(map, pointers, at, length);
      if (rows_dim >= 0) ++at[rows_dim];
    }
  });
}

// Up to these, a run takes a few milliseconds, and so may judge the vector kernels.
constexpr int64_t kMostElementsToJudge = 1 << 19;
constexpr int64_t kMostProductsToJudge = 1 << 24;

// No one's pin has more.
constexpr int kMostThreads = 4096;

bool IsQuick(const Task& task) {
  if (const std::optional<Gemm>& gemm = task.lowered.gemm)
    return gemm->k <= kMostProductsToJudge / (gemm->batch * gemm->m * gemm->n);
  return std::ranges::all_of(task.call.tensors, [](const Tensor& tensor) {
    return tensor.view.elements() <= kMostElementsToJudge;
  });
}

// Whether all candidates must give the same bits, which the C library's functions and this order of
// summation do not share with the vector kernels.
bool WouldChangeBits(const Task& task) {
  if (task.lowered.chain) return true;
  if (task.lowered.gemm || task.lowered.reduction) return task.call.problem.contract.bit_stable;
  return !task.lowered.maps.empty() && IsApproximate(task.lowered.maps[0].function);
}

class LoopKernels final : public Family {
 public:
  const char* name() const override { return "loop"; }
  const SourceSet& sources() const override { return LoopSources(); }

  std::vector<Offer> Offers(const Task& task) const override {
    if (task.device.is_gpu()) return {};
    const int cores = task.device.processors;
    const int64_t useful =
        std::max<int64_t>(std::max(LeastBytes(task.lowered),
                                   task.lowered.gemm ? task.call.view(0).elements() * 64 : 0) /
                              kLeastBytesPerThread,
                          1);
    const bool is_transposed = !task.structures.empty() && task.structures[0].transposition;
    std::vector<Offer> offers;
    for (const int threads : std::set<int, std::greater<>>{1, std::min(cores, 4), cores}) {
      for (const int side : {0, 16, 64}) {
        if (side > 0 && task.structures.empty()) continue;
        offers.push_back(
            {.variant = {name(), {{"t", threads}, {"b", side}}},
             .promise = side == (is_transposed ? 64 : 0) ? Promise::kFavourite : Promise::kGood,
             .pruned = threads > useful ? "waking its threads takes longer than the work" : "",
             .plain = threads == 1 && side == 0});
      }
    }
    if (task.device.host.compiler.empty()) return offers;
    for (Offer& offer : offers) {
      offer.promise = Promise::kLastResort;
      offer.pruned = "the vector kernels are many times faster";
      offer.listed = !WouldChangeBits(task);
      offer.plain = offer.plain && (!offer.listed || IsQuick(task));
    }
    return offers;
  }

  // A pin holds for a caller with any number of threads.
  bool Accepts(const Task& task, const Variant& variant) const override {
    const int threads = variant.Get("t");
    return threads >= 1 && threads <= kMostThreads &&
           std::ranges::any_of(Offers(task), [&](Offer offer) {
             offer.variant.parameters[0].second = threads;
             return offer.variant == variant;
           });
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const auto run = [lowered = task.lowered,
                      threads = std::min(variant.Get("t"), task.device.processors),
                      side = variant.Get("b")](void* const* pointers, Interrupt* interrupt) {
      const Crew crew{threads, interrupt};
      for (const Map& map : lowered.maps) RunMap(map, crew, side, pointers);
      if (lowered.reduction) RunReduction(*lowered.reduction, crew, pointers);
      if (lowered.index_add) RunIndexAdd(*lowered.index_add, crew, pointers);
      if (lowered.chain) RunChain(*lowered.chain, crew, pointers);
      if (lowered.gemm) RunGemm(*lowered.gemm, crew, pointers);
    };
    return {.program = {.slots = task.slots(), .prebuilt = run},
            .backend = Backend::kCpu,
            .guarantee = DeriveGuarantee(task.call.element, task.lowered.math, {})};
  }
};

}  // namespace

const Family& LoopFamily() {
  static const LoopKernels family;
  return family;
}

}  // namespace skud
