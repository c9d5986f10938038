#include "server/fleet/validator.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/function.h"
#include "runtime/cpu/discovery.h"
#include "tuner/verify/condemnations.h"

namespace skud {

std::optional<DeviceInfo> Validator::DeviceFor(const Key& key) const {
  for (const DeviceInfo& own : devices_) {
    if (std::optional<DeviceInfo> device = AsModel(own, key.device_model)) return device;
  }
  return std::nullopt;
}

absl::StatusOr<bool> Validator::Validate(Decision& decision) const {
  if (decision.key.category == Category::kFunction) {  // Only its callers know what is legal.
    SKUD_RETURN_IF_ERROR(ParseConfiguration(decision.variant.name()).status());
    SKUD_ASSIGN_OR_RETURN(
        const Key key, FunctionKey(decision.problem, decision.key.device_model, decision.key.arch));
    if (key == decision.key) return true;
    return Invalid("its key is not that of its problem, ", Quoted(decision.problem));
  }
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(decision.problem));
  const std::optional<DeviceInfo> device = DeviceFor(decision.key);
  if (!device || definitions_.LacksOpOf(decision)) return false;
  SKUD_ASSIGN_OR_RETURN(const Task task, definitions_.TaskOf(std::move(problem), *device));
  const Environment environment = catalog_.EnvironmentOf(task);
  if (!decision.is_pin() && decision.environment != environment) return false;
  if (std::ranges::count(task.keys(), decision.key) == 0)
    return Invalid("its key is not that of its problem, ", Quoted(decision.problem));

  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task, decision.variant));
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, catalog_, store_));
  SKUD_RETURN_IF_ERROR(condemned.Check(candidate.name()));
  decision.variant = candidate.offer.variant;
  decision.sku = candidate.sku;
  decision.workspace_bytes = candidate.recipe.workspace_bytes;
  return true;
}

absl::Status Validator::AdoptCondemnations(const Task& task, const Verdicts& elsewhere) const {
  if (elsewhere.empty()) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(CondemnedVariants condemned,
                        CondemnedVariants::For(task, catalog_, store_));
  const Environment environment = catalog_.EnvironmentOf(task);
  std::vector<Trial> news;
  for (const auto& [where, trial] : elsewhere) {
    // The fleet does not record a scope.
    if (where == environment && catalog_.ScopeOf(task, trial.variant).empty() &&
        condemned.Add(trial))
      news.push_back(trial);
  }
  if (news.empty()) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(const bool leave_none, condemned.LeaveNoCandidate(task, catalog_));
  if (leave_none) return Invalid("it condemns every candidate");
  for (Trial& trial : news) {
    trial.detail = "on another node: " + trial.detail;
    SKUD_RETURN_IF_ERROR(store_.Condemn(CondemnationOf(task, trial, catalog_)));
  }
  return absl::OkStatus();
}

absl::Status Validator::AdoptCrashes(const Key& key, const Environment& environment,
                                     const Verdicts& elsewhere) const {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Trial> known, store_.Condemned(key, environment));
  for (const auto& [where, trial] : elsewhere) {
    if (where == environment && EndedAProcess(trial) &&
        std::ranges::count(known, trial.variant, &Trial::variant) == 0)
      SKUD_RETURN_IF_ERROR(store_.Condemn({GroupOf(key), environment, key.op_name, trial}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Condemnation>> Validator::CondemnationsInForce() const {
  SKUD_ASSIGN_OR_RETURN(std::vector<Condemnation> all, store_.Condemnations());
  std::erase_if(all, [&](const Condemnation& one) {
    if (IsFunctionProblem(one.problem)) return IsFirstStrike(one.trial);
    const absl::StatusOr<Key> key = ParseKey(one.group + ShapeText({}), /*op=*/0);
    const std::optional<DeviceInfo> device = key.ok() ? DeviceFor(*key) : std::nullopt;
    const absl::StatusOr<Problem> problem = ParseProblem(one.problem);
    if (!device || !problem.ok()) return true;
    const absl::StatusOr<Task> task = definitions_.TaskOf(*problem, *device);
    return !task.ok() || catalog_.EnvironmentOf(*task) != one.environment;
  });
  return all;
}

}  // namespace skud
