#include "server/vetting.h"

#include <algorithm>

#include "core/status.h"
#include "core/text.h"
#include "runtime/cpu_discovery.h"

namespace skud {

std::optional<DeviceInfo> Vetting::DeviceFor(const Key& key) const {
  for (const DeviceInfo& own : devices_) {
    if (std::optional<DeviceInfo> device = AsModel(own, key.device_model)) return device;
  }
  return std::nullopt;
}

absl::StatusOr<bool> Vetting::Vet(Decision& decision) const {
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(decision.problem));
  const std::optional<DeviceInfo> device = DeviceFor(decision.key);
  if (!device) return false;
  SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), *device));
  const Environment environment = catalog_.EnvironmentOf(task);
  if (!decision.is_pin() && decision.environment != environment) return false;
  if (task.key != decision.key)
    return Invalid("its key is not that of its problem, ", Quoted(decision.problem));

  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task, decision.variant));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Trial> condemned,
                        store_.Condemned(task.key, environment));
  if (const auto found = std::ranges::find(condemned, candidate.name(), &Trial::variant);
      found != condemned.end()) {
    return Invalid("variant ", found->variant, " is rejected as ", NameOf(found->outcome));
  }
  decision.variant = candidate.offer.variant;
  decision.sku = candidate.sku;
  decision.workspace_bytes = candidate.recipe.workspace_bytes;
  return true;
}

absl::Status Vetting::AdoptCondemnations(
    const Task& task, const std::vector<std::pair<Environment, Trial>>& condemned) const {
  if (condemned.empty()) return absl::OkStatus();
  const Environment environment = catalog_.EnvironmentOf(task);
  SKUD_ASSIGN_OR_RETURN(std::vector<Trial> all, store_.Condemned(task.key, environment));
  const size_t known = all.size();
  for (const auto& [where, trial] : condemned) {
    if (where == environment && std::ranges::count(all, trial.variant, &Trial::variant) == 0)
      all.push_back(trial);
  }
  if (all.size() == known) return absl::OkStatus();

  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, catalog_.Candidates(task));
  const auto is_condemned = [&](const Candidate& candidate) {
    return std::ranges::count(all, candidate.name(), &Trial::variant) > 0;
  };
  if (std::ranges::all_of(candidates, is_condemned)) return Invalid("it condemns every candidate");
  for (Trial& trial : std::span(all).subspan(known)) {
    trial.detail = "on another node: " + trial.detail;
    SKUD_RETURN_IF_ERROR(store_.Condemn(task.key, environment, trial));
  }
  return absl::OkStatus();
}

}  // namespace skud
