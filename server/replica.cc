#include "server/replica.h"

#include <algorithm>

#include "core/hash.h"
#include "core/log.h"
#include "core/status.h"

namespace skud {
namespace {

// Owed keys that cannot be paid yet, as none of a read-only node's can, are each looked up in turn.
// This many a poll keeps that cheap.
constexpr int kFailedTriesPerPoll = 16;

}  // namespace

void Replica::Observe(const FleetStore::State& state) {
  // Another fleet, or the same one restored from a backup.
  if (state.id != fleet_id_ || state.revision < seen_revision_) {
    fleet_id_ = state.id;
    seen_revision_ = 0;
    changes_.clear();
    scan_from_ = "";
  }
  latest_revision_ = state.revision;
  tries_left_ = kFailedTriesPerPoll;
}

absl::StatusOr<bool> Replica::Step(FleetStore& fleet, const Offer& offer) {
  if (seen_revision_ < latest_revision_) {
    SKUD_RETURN_IF_ERROR(CatchUp(fleet));
    return true;
  }
  if (scan_from_) {
    SKUD_RETURN_IF_ERROR(Scan(*scan_from_));
    return true;
  }
  return PayNext(fleet, offer);
}

absl::Status Replica::CatchUp(FleetStore& fleet) {
  if (changes_.empty()) {
    SKUD_ASSIGN_OR_RETURN(const auto page, fleet.ChangesAfter(seen_revision_));
    changes_.assign(page.begin(), page.end());
    if (page.empty()) seen_revision_ = latest_revision_;
    return absl::OkStatus();
  }
  // A key that this node does not have is read through when it is first asked for.
  SKUD_ASSIGN_OR_RETURN(const Page ours, store_.List({.key = changes_.front().key}, {}));
  const absl::Status mirrored =
      ours.decisions.empty() ? absl::OkStatus() : Mirror(fleet, changes_.front().key).status();
  if (!mirrored.ok()) Owe(changes_.front().key);  // To try again, without holding up the rest.
  seen_revision_ = changes_.front().revision;
  changes_.pop_front();
  return mirrored;
}

absl::Status Replica::Scan(const std::string& from) {
  SKUD_ASSIGN_OR_RETURN(const Page page, store_.List({}, {from}));
  for (const Decision& decision : page.decisions) {
    if (decision.fleet != fleet_id_) Owe(ToString(decision.key));
  }
  scan_from_ = page.next;
  return absl::OkStatus();
}

absl::StatusOr<bool> Replica::PayNext(FleetStore& fleet, const Offer& offer) {
  std::unique_lock lock(mutex_);
  if (owed_.empty() || tries_left_ == 0) return false;
  const auto next = owed_.upper_bound(last_paid_);
  // Taken out first, so that a write that comes meanwhile is not lost.
  last_paid_ = std::move(owed_.extract(next != owed_.end() ? next : owed_.begin()).value());
  counts_.unshared = 1;
  lock.unlock();

  const absl::StatusOr<bool> paid = [&]() -> absl::StatusOr<bool> {
    SKUD_ASSIGN_OR_RETURN(std::vector<Decision> owed, Mirror(fleet, last_paid_));
    bool all = true;
    for (const Decision& decision : owed) {
      SKUD_ASSIGN_OR_RETURN(const bool is_paid, offer(fleet, decision));
      all = all && is_paid;
    }
    return all;
  }();
  lock.lock();
  counts_.unshared = 0;
  if (!paid.value_or(false)) {
    owed_.insert(last_paid_);
    --tries_left_;
  }
  SKUD_RETURN_IF_ERROR(paid.status());
  return true;
}

absl::StatusOr<std::vector<Decision>> Replica::Mirror(FleetStore& fleet, const std::string& key) {
  SKUD_ASSIGN_OR_RETURN(const FleetStore::Found found, fleet.Find(key));
  return Absorb(key, found);
}

absl::StatusOr<std::vector<FleetStore::Lease>> Replica::Mirror(FleetStore& fleet,
                                                               const Task& task) {
  const std::string key = ToString(task.key);
  SKUD_ASSIGN_OR_RETURN(const FleetStore::Found found, fleet.Find(key));
  const absl::Status adopted = vetting_.AdoptCondemnations(task, found.condemned);
  if (!adopted.ok()) Skip(GroupOf(key), "", adopted);
  SKUD_RETURN_IF_ERROR(Absorb(key, found).status());
  return found.leases;
}

absl::StatusOr<std::vector<Decision>> Replica::Absorb(const std::string& key,
                                                      const FleetStore::Found& found) {
  SKUD_ASSIGN_OR_RETURN(Page ours, store_.List({.key = key}, {.with_trials = true}));
  std::vector<Decision>& unsettled = ours.decisions;
  for (const auto& [environment, theirs] : found.decisions) {
    const auto own = std::ranges::find(unsettled, environment, &Decision::environment);
    const bool has_own = own != unsettled.end();
    const absl::StatusOr<bool> adopted =
        theirs.ok() ? Adopt(*theirs, has_own ? &*own : nullptr) : theirs.status();
    if (!adopted.ok()) Skip(key, theirs.ok() ? theirs->variant.name() : "", adopted.status());
    // A shared decision outlasts a bad row, but does not fight it.
    if (has_own && (adopted.value_or(false) || own->fleet == fleet_id_)) unsettled.erase(own);
  }

  std::vector<Decision> owed;
  for (Decision& decision : unsettled) {
    if (decision.fleet == fleet_id_) {
      SKUD_RETURN_IF_ERROR(
          store_.Forget({.key = key, .environment = decision.environment}).status());
      LogInfo("dropped the ", decision.is_pin() ? "pin" : "winner", " of ", decision.problem,
              ", which the fleet has forgotten");
    } else if (!decision.is_pin()) {  // A node's own pin stays its own.
      owed.push_back(std::move(decision));
    }
  }
  return owed;
}

// False if ours is the better, and should replace theirs.
absl::StatusOr<bool> Replica::Adopt(Decision theirs, const Decision* ours) {
  const bool is_shared = ours != nullptr && ours->fleet == fleet_id_;
  if (ours != nullptr && !is_shared && theirs.provisional && !ours->provisional) return false;
  const bool has_same_winner = ours != nullptr && ours->variant == theirs.variant;
  if (has_same_winner && ours->provisional == theirs.provisional) {
    if (!is_shared)
      SKUD_RETURN_IF_ERROR(store_.Amend(*ours, [&](Decision& own) { own.fleet = fleet_id_; }));
    return true;
  }
  SKUD_ASSIGN_OR_RETURN(const bool is_usable, vetting_.Vet(theirs));
  theirs.fleet = fleet_id_;
  if (has_same_winner) theirs.driver = ours->driver;
  SKUD_RETURN_IF_ERROR(store_.Put(theirs));
  if (!is_usable) return true;
  LogInfo("adopted the fleet's ", theirs.is_pin() ? "pin" : "winner", " of ", theirs.problem, ": ",
          theirs.variant.name());
  const std::lock_guard lock(mutex_);
  ++counts_.adopted;
  return true;
}

absl::StatusOr<bool> Replica::Publish(FleetStore& fleet, Decision decision,
                                      const std::string& holder) {
  SKUD_ASSIGN_OR_RETURN(const bool stands, fleet.Publish(decision, holder));
  if (!stands) return false;
  decision.fleet = fleet_id_;
  SKUD_RETURN_IF_ERROR(store_.Put(decision));
  LogInfo("published the winner of ", decision.problem, ": ", decision.variant.name());
  const std::lock_guard lock(mutex_);
  ++counts_.published;
  return true;
}

void Replica::Owe(std::string key) {
  const std::lock_guard lock(mutex_);
  owed_.insert(std::move(key));
}

void Replica::Skip(const std::string& key, const std::string& variant, const absl::Status& why) {
  {
    const std::string row = Digest(key + variant);
    const std::lock_guard lock(mutex_);
    if (skipped_.Find(row) != nullptr) return;
    skipped_.Put(row, true);
    ++counts_.skipped;
  }
  LogWarning("skipped the fleet's row for ", key, ": ", why.message());
}

Replica::Counts Replica::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts = counts_;
  counts.unshared += std::ssize(owed_);
  return counts;
}

}  // namespace skud
