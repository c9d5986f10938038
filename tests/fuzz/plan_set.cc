#include "db/plan_set.h"

#include <algorithm>

#include "tests/fuzz/fuzz.h"

namespace skud::test {
namespace {

std::string Reformatted(const PlanSet& set) {
  std::vector<Decision> decisions(set.lines.size());
  std::ranges::transform(set.lines, decisions.begin(), &PlanSet::Line::decision);
  return FormatPlanSet(decisions);
}

}  // namespace

void Fuzz(absl::string_view input) {
  const absl::StatusOr<PlanSet> set = ParsePlanSet(input);
  if (!set.ok()) return Require(absl::IsInvalidArgument(set.status()), "the error's code");
  const std::string text = Reformatted(*set);
  const absl::StatusOr<PlanSet> again = ParsePlanSet(text);
  Require(again.ok() && again->skipped.empty(), "what was read can be written and read again");
  Require(Reformatted(*again) == text, "a second round changes nothing");
}

}  // namespace skud::test
