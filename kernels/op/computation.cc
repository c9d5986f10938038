#include "kernels/op/computation.h"

#include <bit>

#include "core/base/status.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/op/task.h"
#include "kernels/op/test_inputs.h"

namespace skud {

absl::Status Computation::WhyNoVariant(const Task& task) const {
  if (!task.device.is_gpu() && !task.device.has_host_kernels())
    return Invalid(task.op().name,
                   " needs a C++ compiler, and the daemon has none; see skuctl status");
  return Invalid(task.op().name, " has no kernel for ", task.device.id);
}

std::vector<Problem> Computation::SmallerProblems(const Call& call) const {
  return SmallerThan(call.problem, /*one_dim_at_a_time=*/false);
}

std::vector<Scenario> Computation::HarderScenarios(const Task& task,
                                                   const TaskTest& is_legal) const {
  // Past this many terms, a sum's tolerance could hide a missing one.
  constexpr int64_t kMostTermsToSeeEach = 1 << 14;
  const Task ragged = Ragged(task);
  std::vector<Scenario> scenarios;
  if (task.call.terms > 1) {  // One NaN hides all else in its row, so sums are also tried without.
    const bool is_long = precautions.shortens_long_sums && task.call.terms > kMostTermsToSeeEach;
    scenarios.push_back({is_long ? Ragged(Miniature(task, is_legal)) : ragged, Values::kRandom});
    if (precautions.tries_level_values) scenarios.push_back({ragged, Values::kLevel});
  }
  scenarios.push_back({ragged, Values::kSpecial});
  return scenarios;
}

std::optional<Scenario> Computation::QuickScenario(const Task& /*task*/) const {
  return std::nullopt;
}

std::string Computation::InputPattern(const Call& call, int slot, Values values) const {
  return RandomPattern(call, slot, values, /*is_computed=*/summary.math.has_value());
}

std::vector<Dims> Computation::SamplesOf(const Call& call, int slot) const {
  return SamplesWithEdges(call, call.view(slot).shape);
}

Tolerance Computation::ToleranceOf(const Call& call, const Comparison& comparison) const {
  return call.terms > 1 ? ToleranceOfSums(call, comparison)
                        : ToleranceOfRounding(call, comparison.slot);
}

Tolerance Computation::ToleranceOfRounding(const Call& call, int slot) const {
  const Element element = call.view(slot).element;
  if (!summary.math || !IsArithmeticFloat(element)) return {-1, 0};
  return {call.is_bit_stable() ? 0 : 2 * static_cast<double>(LimitsOf(element).epsilon), 0};
}

Tolerance Computation::ToleranceOfSums(const Call& call, const Comparison& comparison,
                                       Number more) const {
  const Tolerance rounding = ToleranceOfRounding(call, comparison.slot);
  if (rounding.relative <= 0) return rounding;
  // Samples among NaNs say little of the other rows' sums, so then only what is not finite is
  // compared.
  if (comparison.values == Values::kSpecial) return {rounding.relative, 1e30};
  // Both may be off, and in rows that are worse than any sampled.
  const Element element = call.view(comparison.slot).element;
  const FloatLimits own = LimitsOf(element);
  const Number absolute =
      4 * kMathUlps * LimitsOf(MathElement(element)).epsilon * comparison.largest_magnitude +
      2 * own.epsilon * own.smallest_normal;
  return {rounding.relative, static_cast<double>(absolute + more)};
}

Dims RoundedUp(Dims extents) {
  for (int64_t& extent : extents)
    extent = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)));
  return extents;
}

double CountOf(const Dims& extents) {
  double count = 1;
  for (const int64_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

}  // namespace skud
