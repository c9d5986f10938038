#include "server/plan/stored.h"

#include <algorithm>

#include "core/base/status.h"
#include "runtime/cpu/discovery.h"
#include "server/plan/miss.h"
#include "tuner/verify/condemnations.h"

namespace skud {
namespace {

std::vector<Key> KeysOfSameDevice(const Task& task, const std::vector<DeviceInfo>& devices) {
  std::vector<Key> keys = task.keys();
  for (const DeviceInfo& device : devices) {
    if (!AsModel(device, task.key.device_model)) continue;
    for (const std::string& model : ModelsOfSameDevice(device, task.key.device_model)) {
      for (const Key& key : task.keys()) keys.emplace_back(key).device_model = model;
    }
  }
  return keys;
}

}  // namespace

StoredDecisions::StoredDecisions(const Parts& parts, const Task& task, bool any_environment,
                                 std::optional<Variant> named)
    : parts_(&parts),
      any_environment_(any_environment),
      named_(std::move(named)),
      keys_(KeysOfSameDevice(task, parts.devices)) {}

absl::Status StoredDecisions::Read(const Task& task) {
  for (const Key& key : keys_) {
    SKUD_ASSIGN_OR_RETURN(pin_, parts_->store.Find(key, AnyEnvironment()));
    if (pin_) break;
  }
  if (pin_ && !WillDo(*pin_)) pin_.reset();
  SKUD_ASSIGN_OR_RETURN(winner_, FindUsable(task, parts_->catalog, parts_->store));
  if (winner_ && !WillDo(*winner_)) {
    winner_.reset();
    has_passed_over_winner_ = true;
  }
  if (winner_ || !any_environment_) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(winner_, FindInAnyEnvironment(task));
  return absl::OkStatus();
}

absl::Status StoredDecisions::FetchAndRead(const Task& task,
                                           absl::FunctionRef<absl::Duration()> time_left) {
  if (parts_->fleet.state() == FleetLink::State::kOff) return absl::OkStatus();
  Task alike = task;
  for (const Key& key : keys_) {
    alike.key = key;
    parts_->fleet.Fetch(alike, time_left());
  }
  return Read(task);
}

absl::Status StoredDecisions::SetAside(const Task& task, const Decision& failed,
                                       const absl::Status& why) {
  parts_->fleet.NoteWrong(failed, why);
  failed_.push_back(failed);
  return Read(task);
}

bool StoredDecisions::WillDo(const Decision& decision) const {
  return decision.variant == named_.value_or(decision.variant) &&
         std::ranges::none_of(failed_, [&](const Decision& failed) {
           return failed.variant == decision.variant && PlaceOf(failed) == PlaceOf(decision);
         });
}

// The newest decision whose winner is still legal. Failing that, one for another count of threads
// or another alignment.
absl::StatusOr<std::optional<Decision>> StoredDecisions::FindInAnyEnvironment(
    const Task& task) const {
  for (const Key& key : keys_) {
    SKUD_ASSIGN_OR_RETURN(Page page,
                          parts_->store.List({.key = ToString(key)}, {.with_trials = true}));
    std::erase_if(page.decisions, [&](const Decision& decision) {
      return decision.is_pin() || !WillDo(decision) ||
             !parts_->catalog.Find(task, decision.variant).ok();
    });
    if (!page.decisions.empty()) return std::ranges::max(page.decisions, {}, &Decision::tuned_at);
  }
  SKUD_ASSIGN_OR_RETURN(const std::vector<Relative> relatives, RelativesOf(task, parts_->store));
  for (const auto& [decision, differences] : relatives) {
    if (differences.empty() && WillDo(decision) &&
        parts_->catalog.Find(task, decision.variant).ok())
      return decision;
  }
  return std::nullopt;
}

}  // namespace skud
