#include "tuner/verification.h"

#include "core/status.h"
#include "kernels/user/user_space.h"
#include "kernels/work.h"
#include "tuner/shapes.h"

namespace skud {
namespace {

// Past this many terms, a sum's tolerance could hide a missing one.
constexpr int64_t kMostTermsToSeeEach = 1 << 14;

// Up to this many, even a plain chain of products is accurate enough.
constexpr int64_t kMostTermsOfAShortDot = 2048;

// A GPU's plain variant does this much in a few milliseconds.
constexpr double kQuickWorkPerProcessor = 1 << 24;

struct Scenario {
  Task task;
  Values values;
  bool is_larger = false;  // Than the task, so that there may be no room or no time for it.
};

// Whether level values could show an error that random ones hide. A library adds as it does for
// PyTorch, and an index_add in the order of its terms.
bool NeedsLevelValues(const Task& task, const Candidate& candidate) {
  if (task.lowered.chain) return task.lowered.chain->has_float_sums();
  if (!IsFloat(task.call.element) || !candidate.family->LibraryOf(task).empty()) return false;
  return task.lowered.reduction || (task.lowered.gemm && task.call.terms > kMostTermsOfAShortDot);
}

// Nothing is known of its code, so it meets all that its key and a launch accept.
void AddUsersScenarios(const Task& task, const Candidate& candidate,
                       std::vector<Scenario>& scenarios) {
  const auto is_legal = [&](const Task& kin) {
    return UserSpace(kin).Find(candidate.offer.variant).has_value();
  };
  const Task low = LowKin(task);
  const Task& quickest = is_legal(low) ? low : task;
  scenarios.push_back({task, Values::kContended});
  for (const Task& kin : KinAcrossTheKey(task)) {
    if (is_legal(kin))
      scenarios.push_back({kin, Values::kContended, FootprintBytes(kin) > FootprintBytes(task)});
  }
  if (quickest.call.symbols != task.call.symbols) scenarios.push_back({task, Values::kEdges});
  for (const Values values : {Values::kEdges, Values::kInfinities, Values::kNans})
    scenarios.push_back({quickest, values});
}

// Those that a variant must pass to serve more than the one shape.
void AddHarderScenarios(const Task& task, const Candidate& candidate,
                        std::vector<Scenario>& scenarios) {
  if (task.call.user != nullptr) return AddUsersScenarios(task, candidate, scenarios);
  const Task ragged = Ragged(task);
  if (task.call.terms > 1) {  // One NaN hides all else in its row, so sums are also tried without.
    const bool is_long =
        task.call.terms > kMostTermsToSeeEach && (task.lowered.reduction || task.lowered.chain);
    scenarios.push_back({is_long ? Ragged(Miniature(task)) : ragged, Values::kRandom});
    if (NeedsLevelValues(task, candidate)) scenarios.push_back({ragged, Values::kLevel});
  }
  scenarios.push_back({ragged, Values::kSpecial});
}

absl::StatusOr<Trial> CheckOnEach(const std::vector<Scenario>& scenarios,
                                  const std::string& variant, Lab& lab) {
  Trial trial{.variant = variant};
  for (const auto& [task, values, is_larger] : scenarios) {
    const absl::Status prepared = lab.Prepare(task, values, {variant});
    if (is_larger && absl::IsResourceExhausted(prepared)) continue;
    SKUD_RETURN_IF_ERROR(prepared);
    SKUD_ASSIGN_OR_RETURN(trial, lab.Check(variant));
    if (trial.outcome == Outcome::kTimed) continue;
    absl::StrAppend(&trial.detail, " (on ", ToString(task.call.problem), Describe(values), ")");
    break;
  }
  return trial;
}

// On the task itself if that is quick, and else with fewer rows. If there is no room even for
// that, it is still tried on the whole length of its sums.
absl::StatusOr<Trial> VerifyInScope(const Task& task, const Candidate& candidate,
                                    const Catalog& catalog, Lab& lab) {
  const auto is_legal = [&](const Task& other) {
    return catalog.Find(other, candidate.offer.variant).ok();
  };
  const Size quick{lab.budget_bytes() / 4, kQuickWorkPerProcessor * task.device.processors};
  const Task real = Shrunk(task, quick, [&](const Task& other) {
    return candidate.family->ScopeOf(other) == candidate.family->ScopeOf(task) && is_legal(other);
  });
  absl::StatusOr<Trial> trial = VerifyOn(real, candidate, lab);
  if (!absl::IsResourceExhausted(trial.status())) return trial;
  const Task narrow = Miniature(task, [&](const Task& other) {
    return other.call.terms == task.call.terms && is_legal(other);
  });
  return VerifyOn(narrow, candidate, lab);
}

}  // namespace

absl::StatusOr<Trial> VerifyOn(const Task& task, const Candidate& candidate, Lab& lab) {
  std::vector<Scenario> scenarios{{task, Values::kRandom}};
  AddHarderScenarios(task, candidate, scenarios);
  return CheckOnEach(scenarios, candidate.name(), lab);
}

absl::StatusOr<Trial> VerifyWinner(const Task& task, const Candidate& winner,
                                   const Catalog& catalog, Lab& lab) {
  std::vector<Scenario> scenarios;
  AddHarderScenarios(task, winner, scenarios);
  if (task.call.user != nullptr) return CheckOnEach(scenarios, winner.name(), lab);
  // A judge that is too slow for the task itself sees the winner on a miniature.
  const Task small = Ragged(Miniature(task));
  SKUD_ASSIGN_OR_RETURN(const Candidate judge, catalog.Plain(task));
  SKUD_ASSIGN_OR_RETURN(const Candidate judge_of_small, catalog.Plain(small));
  if (judge_of_small.family != judge.family && catalog.Find(small, winner.offer.variant).ok())
    scenarios.push_back({small, Values::kRandom});
  return CheckOnEach(scenarios, winner.name(), lab);
}

absl::StatusOr<Trial> VerifyVariant(const Task& task, const Variant& variant,
                                    const Catalog& catalog, Lab& lab) {
  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog.Find(task, variant));
  if (!catalog.ScopeOf(task, variant.name()).empty())
    return VerifyInScope(task, candidate, catalog, lab);
  const auto runs_the_same_binaries = [&, id = VerificationOf(task, candidate)](const Task& other) {
    const absl::StatusOr<Candidate> there = catalog.Find(other, variant);
    return there.ok() && VerificationOf(other, *there) == id;
  };
  Task small = Miniature(task);  // It nearly always will do, and is much quicker to find.
  if (!runs_the_same_binaries(small)) small = Miniature(task, runs_the_same_binaries);
  return VerifyOn(small, candidate, lab);
}

absl::StatusOr<Trial> VerifyExactly(const Task& task, const Variant& variant, Lab& lab) {
  SKUD_ASSIGN_OR_RETURN(Trial trial,
                        CheckOnEach({{task, Values::kContended}}, variant.name(), lab));
  trial.time_us = absl::ToDoubleMicroseconds(lab.plain_time());
  return trial;
}

// Raise the number when users' kernels get harder checks, so that stored winners meet them too.
std::string CheckedUnder(const Task& task) {
  return task.device.driver + (task.call.user != nullptr ? ", checks 2" : "");
}

std::string VerificationOf(const Task& task, const Candidate& candidate, Coverage coverage) {
  std::string text = GroupOf(task.key) + candidate.name() + task.device.cublas.version;
  if (coverage == Coverage::kExactShape) text += ShapeText(task.call.symbols);
  // Whatever has a scope may also choose its kernel by the rows.
  if (const std::string scope = candidate.family != nullptr ? candidate.family->ScopeOf(task) : "";
      !scope.empty())
    text += scope + ToString(task.key);
  for (const auto& [binary, source] : candidate.recipe.sources) text += binary;
  return text;
}

}  // namespace skud
