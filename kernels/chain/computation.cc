#include <algorithm>
#include <random>

#include "kernels/chain/families.h"
#include "kernels/chain/terms.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/op/test_inputs.h"

namespace skud {
namespace {

// All that is compiled in.
std::string StructureOf(const Chain& chain) {
  const char* const along = chain.lanes == 1 ? "strided" : (chain.even ? "even" : "ragged");
  return absl::StrCat("chain ", chain.digest(), " r", chain.outer.size(), "+1 ",
                      chain.runs_abreast ? "columns" : along);
}

Element MathOf(const Chain& chain) {
  for (const Element type : {Element::kF32, Element::kF64, Element::kI64}) {
    const auto computes = [&](const Chain::Operation& o) {
      return o.type == type && o.kind != Chain::Operation::Kind::kLiteral;
    };
    if (std::ranges::any_of(chain.operations, computes)) return type;
  }
  return Element::kI32;
}

Computation::Summary SummaryOf(const Chain& chain) {
  Dims extents = chain.outer;
  extents.push_back(chain.length);
  // A step may hold a few operations.
  const double steps = chain.passes() + static_cast<double>(chain.operations.size()) / 16;
  Computation::Summary summary{
      .structure = StructureOf(chain),
      .key_extents = RoundedUp(extents),
      .math = MathOf(chain),
      .work =
          CountOf(chain.outer) * static_cast<double>(std::max<int64_t>(chain.length, 1)) * steps,
      .heeds_invariance = chain.is_invariant};
  for (const Chain::Tensor& tensor : chain.tensors) {
    if (tensor.role != Chain::Tensor::Role::kCoordinate)
      summary.least_bytes += DistinctBytes(tensor.access, extents);
  }
  return summary;
}

// The reference is slow, but folds each row only once. So its samples lie in a few rows, the same
// for every output.
std::vector<Dims> SamplesOfRows(const Call& call, double work, Dims shape) {
  constexpr double kAffordableWork = 1 << 16;
  const int dim = call.attributes.dim;
  const int64_t length = std::exchange(shape[dim], 1);
  const int64_t rows = Product(shape);
  if (rows == 0) return {};
  const double work_per_row = work / static_cast<double>(rows);
  const int64_t chosen =
      std::min({rows, kMaxSamples, static_cast<int64_t>(kAffordableWork / work_per_row) + 2});
  const int64_t per_row = std::min(length, std::max<int64_t>(kMaxSamples / chosen, 3));
  std::mt19937_64 random(rows);
  // One from each of `count` stretches of an extent, with both its ends among them.
  const auto spread = [&](int64_t i, int64_t count, int64_t extent) {
    if (i == 0 || i == count - 1) return i == 0 ? 0 : extent - 1;
    return i * (extent / count) + static_cast<int64_t>(random() % (extent / count));
  };
  std::vector<Dims> samples;
  for (int64_t i = 0; i < chosen; ++i)
    samples.insert(samples.end(), per_row, Unravel(spread(i, chosen, rows), shape));
  for (int64_t i = 0; i < std::ssize(samples); ++i)
    samples[i][dim] = spread(i % per_row, per_row, length);
  return samples;
}

class ChainComputation final : public ComputationOf<Chain> {
 public:
  explicit ChainComputation(const Chain& chain)
      : ComputationOf(chain, SummaryOf(chain),
                      {.tries_level_values = chain.has_float_sums(),
                       .shortens_long_sums = true,
                       .always_asks_reference = true}) {}

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu()) return {&CudaChainFamily(/*folds=*/form.folds() > 0)};
    std::vector<const Family*> families{&ChainLoopFamily()};
    if (!device.has_host_kernels()) return families;
    for (const Family* family : CpuChainFamilies()) families.push_back(family);
    return families;
  }

  std::vector<Problem> SmallerProblems(const Call& call) const override {
    return SmallerThan(call.problem, /*one_dim_at_a_time=*/true);
  }

  std::optional<Problem> RowAlone(const Call& call) const override {
    const auto rank = static_cast<int>(TermsOf(call).shape.size());
    return LastRowOf(call.problem, 0, /*kept=*/rank - 1 - call.attributes.dim);
  }

  std::vector<Dims> SamplesOf(const Call& call, int slot) const override {
    return call.terms > 1 ? SamplesOfRows(call, summary.work, call.view(slot).shape)
                          : Computation::SamplesOf(call, slot);
  }

  // All its variants give the same bits, but for what follows a sum.
  Tolerance ToleranceOf(const Call& call, const Comparison& comparison) const override {
    const Element element = call.view(comparison.slot).element;
    const bool may_differ = MayDiffer(call, comparison.slot);
    // As bytes, neighbouring values of fp8 and of the narrowest integers are one apart.
    if (may_differ && Bits(element) == 8 && element != Element::kBool) return {-1, 1};
    const Tolerance rounding = ToleranceOfRounding(call, comparison.slot);
    if (rounding.relative <= 0) return rounding;
    return may_differ ? Tolerance{rounding.relative, 2 * comparison.median_magnitude}
                      : Tolerance{0, 0};
  }

  // After a sum, a comparison or a cancellation can make any difference of the last bit.
  std::optional<Recheck> RecheckOf(const Call& call, const Comparison& comparison) const override {
    if (!MayDiffer(call, comparison.slot)) return std::nullopt;
    // Where all inputs are equal, so are all elements, unless the chain tells places apart.
    return Recheck{call.attributes.dim,
                   comparison.values == Values::kLevel &&
                       std::ranges::count(TermsOf(call).all, Term::Kind::kIota, &Term::kind) == 0 &&
                       std::ranges::all_of(call.problem.operands, IsFloat, &Operand::element)};
  }

 private:
  bool MayDiffer(const Call& call, int slot) const {
    return !call.is_bit_stable() && std::ranges::any_of(form.tensors, [&](const auto& tensor) {
      return tensor.follows_a_sum && tensor.access.slot == slot;
    });
  }
};

Lowered LowerFused(const Call& call) { return std::make_shared<ChainComputation>(ChainOf(call)); }

}  // namespace

std::vector<Op> ChainOps() {
  constexpr Signature::Type kText = Signature::Type::kText;
  Signature signature{.operands = {{"x", Signature::Role::kRepeated, kMaxChainOperands}},
                      .attributes = {{"in", kText, "NAME,..."},
                                     {"let", kText, "NAME=EXPRESSION,...", ""},
                                     {"out", kText, "EXPRESSION,..."},
                                     attribute::Dim("-1")},
                      .mixes_elements = true,
                      .has_several_outputs = true};
  return {{"fused", Category::kFused, 0, std::move(signature), kReals,
           "A chain of elementwise ops and row folds, run as one kernel.", CheckFused,
           FusedReference, LowerFused}};
}

}  // namespace skud
