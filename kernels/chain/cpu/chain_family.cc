#include <algorithm>
#include <utility>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/families.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"

namespace skud {

namespace {

using Role = Chain::Tensor::Role;

constexpr int64_t kLeastPartVectors = 256;
constexpr int64_t kMostPartialBytes = 4 << 20;

// More than this would not stay in the second cache.
constexpr int64_t kMostKeptBytes = 640 << 10;

// Up to the first length, a chain that would run along its rows may run across them, gathering each
// vector. Up to the second, that is likely to be quicker.
constexpr int64_t kLongestGathered = 32;
constexpr int64_t kLongestBetterGathered = 16;

Chain Abreast(Chain chain) {
  if (std::exchange(chain.runs_abreast, true)) return chain;
  for (Chain::Tensor& tensor : chain.tensors) {
    const int64_t step = tensor.access.strides[chain.outer.size() - 1];
    if (step == 0 || step == 1) tensor.step_across = static_cast<int>(step);
  }
  return chain;
}

// A chain's rows, as the CPU's vectors and units take them.
struct ChainRows {
  ChainRows(const Task& task, Chain laid_out)
      : chain(std::move(laid_out)),
        vector_bytes(task.device.host.vector_bytes),
        lanes(vector_bytes / WidestBytes()),
        stride(chain.runs_abreast ? 1 : lanes) {
    std::vector<Dims> strides;
    strides.reserve(chain.tensors.size() + 1);
    for (const Chain::Tensor& tensor : chain.tensors) strides.push_back(tensor.access.strides);
    strides.emplace_back(chain.outer.size());
    outer = LoopsOver(chain.outer, strides);
    across = outer[0].strides;
    across.pop_back();
    if (!chain.runs_abreast) return;
    outer[0].extent = CeilDiv(outer[0].extent, lanes);
    outer[0].strides.back() = 1;
    for (int64_t& step : outer[0].strides) step *= lanes;
  }

  // Of the lanes that it computes in. Along a row, the row's own values are single numbers.
  int64_t WidestBytes() const {
    int bits = 32;
    for (const Chain::Operation& operation : chain.operations) {
      if (!operation.varies && operation.kind != Chain::Operation::Kind::kFold &&
          !chain.runs_abreast)
        continue;
      bits = std::max(bits, Bits(operation.type));
      for (const int argument : operation.arguments)
        bits = std::max(bits, Bits(chain.operations[argument].type));
    }
    for (const Chain::Tensor& tensor : chain.tensors) {
      if (tensor.role == Role::kOutput || (tensor.is_written() && chain.runs_abreast))
        bits = std::max(
            {bits, Bits(tensor.access.element), Bits(chain.operations[tensor.value].type)});
    }
    return bits / 8;
  }

  int64_t PartialBytes(int64_t parts) const {
    return StepsOf(outer) * chain.folds() * parts * vector_bytes;
  }

  // It follows from the problem and the count alone, so under bit_stable it is fixed.
  int64_t PartLength(const Task& task, int most_parts) const {
    const int64_t least = kLeastPartVectors * stride;
    if (chain.folds() == 0) return least;
    const int64_t room = std::min(task.call.problem.contract.workspace_bytes, kMostPartialBytes);
    const int64_t parts = std::min({int64_t{most_parts}, chain.length / least,
                                    room / chain.folds() / vector_bytes / StepsOf(outer)});
    return std::max<int64_t>(
        parts <= 1 ? chain.length : RoundUp(CeilDiv(chain.length, parts), 8 * stride), 1);
  }

  const Chain chain;
  const int64_t vector_bytes;
  const int64_t lanes;
  const int64_t stride;  // The columns that a vector covers.
  std::vector<Loop> outer;
  Dims across;
};

void DeclareStrides(HostBuilder& kernel, const ChainRows& layout, int64_t prefetch, bool fits) {
  Dims steps;
  Dims ahead;
  Dims later;
  for (size_t i = 0; i < layout.chain.tensors.size(); ++i) {
    const Access& access = layout.chain.tensors[i].access;
    const int64_t step = access.strides.back();
    const int64_t next_row = layout.outer[0].strides[i] * access.element_bytes();
    steps.push_back(step);
    ahead.push_back(layout.chain.runs_abreast ? std::max<int64_t>(next_row, 64)
                                              : (step < 0 ? -prefetch : prefetch));
    later.push_back(fits ? next_row : prefetch);
  }
  kernel.Indices("steps", steps);
  kernel.Indices("across", layout.across);
  kernel.Indices("ahead", ahead);
  kernel.Indices("later", later);
  kernel.Nest("outer", layout.outer, static_cast<int>(steps.size()) + 1);
}

// A chain runs as a map, or as one of the two kinds of fold, and takes that family's parameters.
class ChainKernels final : public Family {
 public:
  explicit ChainKernels(const char* name)
      : Family(name, SourcesOf({"kernels/chain/cpu/chain.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Chain& chain = task.form<Chain>();
    const absl::string_view kind =
        chain.folds() == 0 ? "map" : (chain.runs_abreast ? "columns" : "rows");
    // Under bit_stable a sum has one order.
    const bool is_fixed = task.call.is_bit_stable() && chain.has_float_sums();
    const bool may_gather =
        !chain.runs_abreast && !is_fixed && RoundedUp({chain.length})[0] <= kLongestGathered;
    if (kind != name() && !(may_gather && is_columns())) return {};
    const ChainRows layout = LayoutOf(task);
    std::vector<Knob> knobs;
    if (chain.folds() > 0) {
      knobs.push_back(PartsKnob(task, is_fixed, StepsOf(layout.outer),
                                [&](int parts) { return layout.PartLength(task, parts); }));
    }
    knobs.push_back(GrainKnob(task, std::max(task.least_bytes(), Effort(layout))));
    if (!is_columns()) knobs.insert(knobs.end(), {StreamKnob(task), PrefetchKnob(task)});
    std::vector<Offer> offers = Combinations(name(), knobs);
    if (kind == name()) ChoosePlain(offers);
    const bool has_rows = chain.outer.back() >= layout.lanes;
    if (may_gather && is_columns() != (has_rows && chain.length <= kLongestBetterGathered))
      Demote(offers, Prior::kGood, is_columns() && !has_rows ? "there are too few rows" : "");
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const ChainRows layout = LayoutOf(task);
    const Chain& chain = layout.chain;
    const int64_t part_length = layout.PartLength(task, variant.Get("k"));
    const int64_t parts = std::max<int64_t>(CeilDiv(chain.length, part_length), 1);
    const bool is_split = parts > 1 && chain.folds() > 0;
    const int64_t row_bytes = CeilDiv(chain.length, layout.stride) * layout.vector_bytes;
    ChainPasses passes(chain, /*keeps=*/!is_split);
    if (row_bytes > kMostKeptBytes / std::max<int64_t>(std::ssize(passes.kept), 1))
      passes = {chain, /*keeps=*/false};

    HostBuilder kernel(task, *this, variant);
    kernel.Define(ChainSource(chain, passes, /*is_for_gpu=*/false));
    DeclareChainArguments(kernel, chain);
    DeclareStrides(kernel, layout, variant.Get("p"), !is_split && row_bytes <= kMostKeptBytes / 2);
    kernel.Pointer("partials", {.slot = is_split ? task.workspace_slot() : 0});
    kernel.Index("streams", variant.Get("s"));
    kernel.Index("rows", chain.outer.back());
    kernel.Index("length", chain.length);
    kernel.Index("parts", parts);
    kernel.Index("part_length", part_length);
    kernel.Index("folds", chain.folds());
    // A long chain has work enough to overlap, and would be slow to compile.
    const size_t size = chain.operations.size();
    // With one running sum, zeros at a row's end change no bit.
    const bool is_single = size > 64 || (chain.is_invariant && chain.has_float_sums());
    const std::string body =
        absl::Substitute("RunChain<Chain, $0, $1, $2, $3>(a, begin, end, scratch)", layout.lanes,
                         Spell(chain.runs_abreast),
                         is_single ? "1" : (size <= 24 ? "kInterleaved" : "2"), passes.kept.size());

    Recipe recipe{.workspace_bytes = is_split ? layout.PartialBytes(parts) : 0};
    const int64_t rows = StepsOf(layout.outer);
    const int64_t unit_bytes = std::max(task.least_bytes(), Effort(layout)) / (rows * parts);
    for (int pass = is_split ? 0 : -1; pass < (is_split ? chain.passes() : 0); ++pass) {
      HostBuilder step = kernel;
      step.Index("pass", pass);
      const bool only_finishes = pass + 1 == chain.passes() && !chain.writes_in_last_pass();
      step.AppendTo(recipe, {"kernels/chain/cpu/chain.simd.h"}, body,
                    only_finishes ? rows : rows * parts, unit_bytes,
                    std::ssize(passes.kept) * row_bytes);
    }
    return recipe;
  }

 private:
  bool is_columns() const { return absl::string_view(name()) == "columns"; }

  ChainRows LayoutOf(const Task& task) const {
    const Chain& chain = task.form<Chain>();
    return {task, is_columns() ? Abreast(chain) : chain};
  }

  // The bytes that a core would move in its cache in the time that the chain takes.
  static int64_t Effort(const ChainRows& layout) {
    double cost = 0;
    for (const Chain::Operation& operation : layout.chain.operations)
      cost += operation.varies ? Chain::CostOf(operation) : 0;
    const double elements =
        static_cast<double>(Product(layout.chain.outer)) * static_cast<double>(layout.chain.length);
    return static_cast<int64_t>(std::min(elements * std::max(cost / 2, 1.0), 0x1p62));
  }
};

}  // namespace

std::array<const Family*, 3> CpuChainFamilies() {
  static const ChainKernels map("map");
  static const ChainKernels rows("rows");
  static const ChainKernels columns("columns");
  return {&map, &rows, &columns};
}

}  // namespace skud
