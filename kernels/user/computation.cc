#include "kernels/user/computation.h"

#include <algorithm>

#include "core/base/status.h"
#include "kernels/user/family.h"
#include "kernels/user/hard_cases.h"
#include "kernels/user/space.h"
#include "kernels/user/user_op.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

// A kernel may count on its operands' alignment, so that is part of the key.
Computation::Summary SummaryOf(const Call& call) {
  Computation::Summary summary{
      .structure = "user",
      .key_extents = RoundedUp(SymbolsOf(call)),
      .math = MathElement(PartOf(call.view(call.operand_count()).element))};
  if (const auto chosen = ChosenElementOf(call)) summary.structure += " T=" + Name(*chosen);
  for (int slot = 0; slot < std::ssize(call.tensors); ++slot) {
    const Operand& view = call.view(slot);
    const int64_t bytes = view.storage_bytes() - view.first_byte();
    summary.least_bytes = std::min(summary.least_bytes + bytes, int64_t{1} << 60);
    if (const int64_t residue = view.first_byte() % kStorageAlignment; residue != 0)
      absl::StrAppend(&summary.structure, " ", slot, "+", residue);
  }
  summary.work = static_cast<double>(summary.least_bytes) / 4;
  return summary;
}

// Results in a narrower float are rounded to it, so they may differ by that too.
double UsualTolerance(const Call& call) {
  double tolerance = 1e-5;
  for (int slot = call.operand_count(); slot < std::ssize(call.tensors); ++slot) {
    if (const Element element = call.view(slot).element; IsFloat(element))
      tolerance = std::max(tolerance, 2 * static_cast<double>(LimitsOf(element).epsilon));
  }
  return tolerance;
}

class UsersComputation final : public Computation {
 public:
  explicit UsersComputation(const Call& call)
      : Computation(SummaryOf(call),
                    {.checks_each_shape = true, .runs_confined = true, .revision = 2}) {}

  std::vector<const Family*> FamiliesOn(const DeviceInfo& /*device*/) const override {
    return {&UserFamily()};
  }

  absl::StatusOr<std::string> FitOn(const Task& task) const override {
    if (!task.call.is_batch_invariant()) return FitOf(task);
    return Invalid(task.op().name,
                   " is a user's op, for which skud cannot promise batch_invariant=true");
  }

  absl::Status WhyNoVariant(const Task& task) const override {
    SKUD_RETURN_IF_ERROR(BlameRestrictions(task));
    return Computation::WhyNoVariant(task);
  }

  // All that its key and a launch accept.
  std::vector<Scenario> HarderScenarios(const Task& task, const TaskTest& is_legal) const override {
    std::vector<Scenario> scenarios{{task, Values::kContended}};
    for (const Task& sibling : SiblingsAcrossTheKey(task)) {
      const bool is_larger = sibling.footprint_bytes() > task.footprint_bytes();
      if (is_legal(sibling)) scenarios.push_back({sibling, Values::kContended, is_larger});
    }
    const Task low = LowSibling(task);
    const Task& quickest = is_legal(low) ? low : task;
    if (SymbolsOf(quickest.call) != SymbolsOf(task.call))
      scenarios.push_back({task, Values::kEdges});
    for (const Values values : {Values::kEdges, Values::kInfinities, Values::kNans})
      scenarios.push_back({quickest, values});
    return scenarios;
  }

  std::optional<Scenario> QuickScenario(const Task& task) const override {
    return Scenario{LowSibling(task), Values::kContended};
  }

  std::string InputPattern(const Call& call, int slot, Values values) const override {
    return PatternInRange(call, slot, values);
  }

  Tolerance ToleranceOf(const Call& call, const Comparison& /*comparison*/) const override {
    return {call.is_bit_stable()
                ? 0
                : UserOpOf(call).definition.tolerance.value_or(UsualTolerance(call)),
            0};
  }
};

}  // namespace

Lowered LowerUsers(const Call& call) { return std::make_shared<UsersComputation>(call); }

}  // namespace skud
