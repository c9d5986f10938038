#include "tuner/verify/condemnations.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"
#include "core/base/status.h"

namespace skud {
namespace {

// A variant's name in a stored verdict, which adds any scope.
std::string Scoped(const std::string& variant, const Task& task, const Catalog& catalog) {
  const std::string scope = catalog.ScopeOf(task, variant);
  return scope.empty() ? variant : absl::StrCat(variant, "@", scope);
}

}  // namespace

absl::StatusOr<CondemnedVariants> CondemnedVariants::For(const Task& task, const Catalog& catalog,
                                                         Store& store) {
  CondemnedVariants condemned;
  SKUD_ASSIGN_OR_RETURN(std::vector<Trial> stored,
                        store.Condemned(task.key, catalog.EnvironmentOf(task)));
  for (Trial& trial : stored) {
    const std::string scoped =
        std::exchange(trial.variant, trial.variant.substr(0, trial.variant.find('@')));
    if (scoped == Scoped(trial.variant, task, catalog))
      condemned.trials_.push_back(std::move(trial));
  }
  const auto has_hung = [](const Trial& trial) { return trial.outcome == Outcome::kHung; };
  if (std::ranges::none_of(condemned.trials_, has_hung)) return condemned;
  SKUD_ASSIGN_OR_RETURN(const bool leave_none, condemned.LeaveNoCandidate(task, catalog));
  if (leave_none) std::erase_if(condemned.trials_, has_hung);
  return condemned;
}

absl::StatusOr<bool> CondemnedVariants::LeaveNoCandidate(const Task& task,
                                                         const Catalog& catalog) const {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, catalog.Candidates(task));
  return std::ranges::all_of(candidates, [&](const Candidate& one) { return Against(one.name()); });
}

bool CondemnedVariants::Add(const Trial& trial) {
  if (Against(trial.variant) != nullptr) return false;
  trials_.push_back(trial);
  return true;
}

const Trial* CondemnedVariants::Against(const std::string& variant) const {
  const auto found = std::ranges::find(trials_, variant, &Trial::variant);
  return found != trials_.end() ? &*found : nullptr;
}

absl::Status CondemnedVariants::Check(const std::string& variant) const {
  const Trial* const trial = Against(variant);
  return trial != nullptr ? RejectionOf(*trial) : absl::OkStatus();
}

absl::Status RejectionOf(const Trial& trial) {
  return absl::FailedPreconditionError(absl::StrCat(
      "variant ", trial.variant, " is rejected as ", NameOf(trial.outcome), ": ", trial.detail,
      trial.is_condemning() ? "; skuctl forget PROBLEM has it tried again" : ""));
}

Condemnation CondemnationOf(const Task& task, Trial trial, const Catalog& catalog) {
  trial.variant = Scoped(trial.variant, task, catalog);
  return {GroupOf(task.key), catalog.EnvironmentOf(task), ToString(task.call.problem),
          std::move(trial)};
}

absl::Status Reject(const Task& task, const Trial& trial, const Catalog& catalog, Store& store) {
  LogWarning(trial.is_condemning() ? "condemned " : "rejected ", trial.variant, " for ",
             ToString(task.call.problem), " as ", NameOf(trial.outcome), ": ", trial.detail);
  return trial.is_condemning() ? store.Condemn(CondemnationOf(task, trial, catalog))
                               : absl::OkStatus();
}

absl::StatusOr<std::optional<Decision>> FindUsable(const Task& task, const Catalog& catalog,
                                                   Store& store) {
  std::optional<Decision> decision;
  const std::vector<Key> keys = task.keys();
  for (auto key = keys.rbegin(); key != keys.rend() && !decision; ++key) {
    SKUD_ASSIGN_OR_RETURN(decision, store.Find(*key, catalog.EnvironmentOf(task)));
  }
  if (!decision) return std::nullopt;
  const absl::StatusOr<Candidate> winner = catalog.Find(task, decision->variant);
  if (!winner.ok()) return std::nullopt;
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, catalog, store));
  if (condemned.Against(winner->name()) != nullptr) return std::nullopt;
  return decision;
}

}  // namespace skud
