#include "tuner/verify/verification.h"

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "kernels/op/shapes.h"

namespace skud {
namespace {

// A GPU's plain variant does this much in a few milliseconds.
constexpr double kQuickWorkPerProcessor = 1 << 24;

// Those that a variant must pass to serve more than the one shape.
std::vector<Scenario> HarderScenarios(const Task& task, const Candidate& candidate,
                                      const Catalog& catalog) {
  std::vector<Scenario> scenarios = task.computation->HarderScenarios(
      task, [&](const Task& other) { return catalog.Find(other, candidate.offer.variant).ok(); });
  // A library adds as it does for PyTorch.
  if (candidate.family->calls_library())
    std::erase_if(scenarios, [](const Scenario& one) { return one.values == Values::kLevel; });
  return scenarios;
}

absl::StatusOr<Trial> CheckOnEach(const std::vector<Scenario>& scenarios,
                                  const std::string& variant, TrialRunner& runner) {
  Trial trial{.variant = variant};
  for (const auto& [task, values, is_larger] : scenarios) {
    const absl::Status prepared = runner.Prepare(task, values, {variant});
    if (is_larger && absl::IsResourceExhausted(prepared)) continue;
    SKUD_RETURN_IF_ERROR(prepared);
    SKUD_ASSIGN_OR_RETURN(trial, runner.Check(variant));
    if (trial.outcome == Outcome::kTimed) continue;
    absl::StrAppend(&trial.detail, " (on ", ToString(task.call.problem), Describe(values), ")");
    break;
  }
  return trial;
}

// On the task itself if that is quick, and else with fewer rows. If there is no room even for
// that, it is still tried on the whole length of its sums.
absl::StatusOr<Trial> VerifyInScope(const Task& task, const Candidate& candidate,
                                    const Catalog& catalog, TrialRunner& runner) {
  const auto is_legal = [&](const Task& other) {
    return catalog.Find(other, candidate.offer.variant).ok();
  };
  const Size quick{runner.budget_bytes() / 4, kQuickWorkPerProcessor * task.device.processors};
  const Task real = Shrunk(task, quick, [&](const Task& other) {
    return candidate.family->ScopeOf(other) == candidate.family->ScopeOf(task) && is_legal(other);
  });
  absl::StatusOr<Trial> trial = VerifyOn(real, candidate, catalog, runner);
  if (!absl::IsResourceExhausted(trial.status())) return trial;
  const Task narrow = Miniature(task, [&](const Task& other) {
    return other.call.terms == task.call.terms && is_legal(other);
  });
  return VerifyOn(narrow, candidate, catalog, runner);
}

}  // namespace

absl::StatusOr<Trial> VerifyOn(const Task& task, const Candidate& candidate, const Catalog& catalog,
                               TrialRunner& runner) {
  std::vector<Scenario> scenarios = HarderScenarios(task, candidate, catalog);
  scenarios.insert(scenarios.begin(), {task, Values::kRandom});
  return CheckOnEach(scenarios, candidate.name(), runner);
}

absl::StatusOr<Trial> VerifyWinner(const Task& task, const Candidate& winner,
                                   const Catalog& catalog, TrialRunner& runner) {
  std::vector<Scenario> scenarios = HarderScenarios(task, winner, catalog);
  // A plain variant that is too slow for the task itself sees the winner on a miniature.
  if (const absl::StatusOr<Candidate> plain = catalog.Plain(task); plain.ok()) {
    const Task small = Ragged(Miniature(task));
    SKUD_ASSIGN_OR_RETURN(const Candidate plain_of_small, catalog.Plain(small));
    if (plain_of_small.family != plain->family && catalog.Find(small, winner.offer.variant).ok())
      scenarios.push_back({small, Values::kRandom});
  }
  return CheckOnEach(scenarios, winner.name(), runner);
}

absl::StatusOr<Trial> VerifyVariant(const Task& task, const Variant& variant,
                                    const Catalog& catalog, TrialRunner& runner) {
  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog.Find(task, variant));
  if (!catalog.ScopeOf(task, variant.name()).empty())
    return VerifyInScope(task, candidate, catalog, runner);
  const auto runs_the_same_binaries = [&, id = VerificationOf(task, candidate)](const Task& other) {
    const absl::StatusOr<Candidate> there = catalog.Find(other, variant);
    return there.ok() && VerificationOf(other, *there) == id;
  };
  Task small = Miniature(task);  // It nearly always will do, and is much quicker to find.
  if (!runs_the_same_binaries(small)) small = Miniature(task, runs_the_same_binaries);
  return VerifyOn(small, candidate, catalog, runner);
}

absl::StatusOr<Trial> VerifyExactly(const Task& task, const Variant& variant, TrialRunner& runner) {
  SKUD_ASSIGN_OR_RETURN(Trial trial,
                        CheckOnEach({{task, Values::kContended}}, variant.name(), runner));
  trial.time_us = absl::ToDoubleMicroseconds(runner.plain_time());
  return trial;
}

std::string CheckedUnder(const Task& task) {
  const int revision = task.precautions().revision;
  return task.device.driver + (revision > 1 ? absl::StrCat(", checks ", revision) : "");
}

std::string VerificationOf(const Task& task, const Candidate& candidate, Coverage coverage) {
  std::string text = GroupOf(task.key) + candidate.name() + task.device.cublas.version;
  if (coverage == Coverage::kExactShape)
    text +=
        absl::StrJoin(task.call.problem.operands, " ",
                      [](std::string* out, const Operand& one) { *out += ShapeText(one.shape); });
  // Whatever has a scope may also choose its kernel by the rows.
  if (const std::string scope = candidate.family != nullptr ? candidate.family->ScopeOf(task) : "";
      !scope.empty())
    text += scope + ToString(task.key);
  for (const auto& [binary, source] : candidate.recipe.sources) text += binary;
  return text;
}

}  // namespace skud
