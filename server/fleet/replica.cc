#include "server/fleet/replica.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace skud {
namespace {

// Owed keys that cannot be paid yet, as none of a read-only node's can, are each looked up in turn.
// This many a poll keeps that cheap.
constexpr int kFailedTriesPerPoll = 16;

const char* NounFor(const Decision& decision) { return decision.is_pin() ? "pin" : "winner"; }

}  // namespace

void Replica::Observe(const FleetStore::State& state) {
  if (state.id != state_.id || state.incarnation != state_.incarnation ||
      state.writable != state_.writable || state.predecessor != state_.predecessor ||
      state.revision < seen_revision_) {
    seen_revision_ = state.revision;
    changes_.clear();
    audit_from_ = "";
  }
  if (is_audit_due_.exchange(false)) audit_from_ = "";
  state_ = state;
  tries_left_ = kFailedTriesPerPoll;
}

absl::StatusOr<bool> Replica::Step(FleetStore& fleet, const Offer& offer) {
  if (seen_revision_ < state_.revision) {
    SKUD_RETURN_IF_ERROR(CatchUp(fleet));
    return true;
  }
  if (audit_from_) {
    SKUD_RETURN_IF_ERROR(Audit(fleet, *audit_from_));
    return true;
  }
  return PayNext(fleet, offer);
}

absl::Status Replica::CatchUp(FleetStore& fleet) {
  if (changes_.empty()) {
    SKUD_ASSIGN_OR_RETURN(const auto page, fleet.ChangesAfter(seen_revision_));
    changes_.assign(page.begin(), page.end());
    if (page.empty()) seen_revision_ = state_.revision;
    return absl::OkStatus();
  }
  // A key that this node does not have is read through when it is first asked for.
  SKUD_ASSIGN_OR_RETURN(const Page ours, store_.List({.key = changes_.front().key}, {}));
  const absl::StatusOr<std::vector<Decision>> owed =
      ours.decisions.empty() ? std::vector<Decision>() : Mirror(fleet, changes_.front().key);
  // It is tried again without holding up the rest.
  if (!owed.ok() || !owed->empty()) Owe(changes_.front().key);
  seen_revision_ = changes_.front().revision;
  changes_.pop_front();
  return owed.status();
}

// An empty fleet may be the last one, whose tables were lost. That is recorded before any node
// refills it, since then it is empty no more.
absl::Status Replica::OfferSuccession(FleetStore& fleet, std::span<const Decision> decisions) {
  const auto foreign = std::ranges::find_if(decisions, [&](const Decision& ours) {
    return !ours.fleet.empty() && ours.fleet != state_.id;
  });
  if (foreign == decisions.end() || !state_.writable || !state_.predecessor.empty())
    return absl::OkStatus();
  // A role that could not migrate the tables may lack the column, or the right to change it.
  fleet.Succeed(foreign->fleet).IgnoreError();
  SKUD_ASSIGN_OR_RETURN(const FleetStore::State now, fleet.GetState());
  state_.predecessor = now.predecessor;
  return absl::OkStatus();
}

// A page of the store in one statement. Only the keys that differ are looked at alone.
absl::Status Replica::Audit(FleetStore& fleet, const std::string& from) {
  SKUD_ASSIGN_OR_RETURN(const Page page, store_.List({}, {from}));
  SKUD_RETURN_IF_ERROR(OfferSuccession(fleet, page.decisions));
  SKUD_ASSIGN_OR_RETURN(auto all, fleet.Survey(page.decisions));
  std::set<std::string> pinned;  // A key's pin is listed first.
  for (const Decision& ours : page.decisions) {
    std::string key = ToString(ours.key);
    if (ours.is_pin()) pinned.insert(key);
    const bool lacks_pin = !pinned.contains(key) && RowOf(all[key], AnyEnvironment()).exists;
    if (lacks_pin || Reconcile(&ours, RowOf(all[key], ours.environment)) != Remedy::kNone)
      Owe(std::move(key));
  }
  audit_from_ = page.next;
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
                                                               const std::string& key,
                                                               const Adopt& adopt) {
  SKUD_ASSIGN_OR_RETURN(const FleetStore::Found found, fleet.Find(key));
  const absl::Status adopted = adopt(found.condemned);
  if (!adopted.ok()) Skip(GroupOf(key), "", adopted);
  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> owed, Absorb(key, found));
  if (!owed.empty()) Owe(key);
  return found.leases;
}

FleetRow Replica::RowOf(const FleetStore::Found& found, const Environment& environment) const {
  FleetRow row{state_.id, state_.writable, found.RevisionOf(environment)};
  row.predecessor = state_.predecessor;
  for (const auto& [where, theirs] : found.decisions) {
    if (where != environment) continue;
    row.exists = true;
    if (theirs.ok()) row.decision = &*theirs;
  }
  return row;
}

void Replica::Mark(Decision& decision, int64_t revision) const {
  decision.fleet = state_.id;
  decision.fleet_revision = revision;
}

absl::StatusOr<std::vector<Decision>> Replica::Absorb(const std::string& key,
                                                      const FleetStore::Found& found) {
  // So that a person's change does not come between reading the store and acting on it.
  return store_.Exclusively([&]() -> absl::StatusOr<std::vector<Decision>> {
    SKUD_ASSIGN_OR_RETURN(Page ours, store_.List({.key = key}, {.with_trials = true}));
    for (const auto& [environment, theirs] : found.decisions) {
      if (!theirs.ok()) Skip(key, "", theirs.status());
      if (std::ranges::count(ours.decisions, environment, &Decision::environment) == 0)
        SKUD_RETURN_IF_ERROR(Settle(nullptr, RowOf(found, environment)).status());
    }
    std::vector<Decision> owed;
    for (Decision& own : ours.decisions) {
      SKUD_ASSIGN_OR_RETURN(const Remedy remedy, Settle(&own, RowOf(found, own.environment)));
      if (remedy == Remedy::kOffer) owed.push_back(std::move(own));
    }
    return owed;
  });
}

// Applies the remedy, unless it is to offer.
absl::StatusOr<Remedy> Replica::Settle(const Decision* ours, FleetRow row) {
  const Remedy remedy = Reconcile(ours, row);
  if (remedy == Remedy::kMark)
    SKUD_RETURN_IF_ERROR(store_.Amend(*ours, [&](Decision& own) { Mark(own, row.revision); }));
  if (remedy == Remedy::kDrop) {
    SKUD_RETURN_IF_ERROR(
        store_.Forget({.key = ToString(ours->key), .environment = ours->environment}).status());
    LogInfo("dropped the ", NounFor(*ours), " of ", ours->problem,
            ", which the fleet has forgotten");
  }
  if (remedy != Remedy::kAdopt) return remedy;

  Decision theirs = *std::exchange(row.decision, nullptr);
  const absl::StatusOr<bool> is_usable = validator_.Validate(theirs);
  if (!is_usable.ok()) {
    Skip(ToString(theirs.key), theirs.variant.name(), is_usable.status());
    return Reconcile(ours, row);
  }
  Mark(theirs, row.revision);
  if (ours != nullptr && ours->variant == theirs.variant) theirs.driver = ours->driver;
  SKUD_RETURN_IF_ERROR(store_.Put(theirs));
  if (!*is_usable) return remedy;
  LogInfo("adopted the fleet's ", NounFor(theirs), " of ", theirs.problem, ": ",
          theirs.variant.name());
  const std::lock_guard lock(mutex_);
  ++counts_.adopted;
  return remedy;
}

absl::StatusOr<std::vector<absl::Status>> Replica::Compare(FleetStore& fleet,
                                                           std::span<Decision> decisions) {
  SKUD_ASSIGN_OR_RETURN(auto all, fleet.Survey(decisions));
  std::vector<absl::Status> results;
  for (Decision& ours : decisions) {
    const FleetRow row = RowOf(all[ToString(ours.key)], ours.environment);
    const Remedy remedy = Reconcile(&ours, row);
    absl::Status& result = results.emplace_back();
    if (remedy == Remedy::kMark) Mark(ours, row.revision);
    if (remedy != Remedy::kAdopt || row.decision->variant == ours.variant) continue;
    if (Decision theirs = *row.decision; validator_.Validate(theirs).ok()) {
      result = absl::FailedPreconditionError(
          absl::StrCat("the fleet's ", NounFor(theirs), ", ", theirs.variant.name(),
                       ", stands; skuctl forget --fleet removes it"));
    }
  }
  return results;
}

absl::StatusOr<bool> Replica::Publish(FleetStore& fleet, Decision decision,
                                      const std::string& holder, const std::stop_token& stop) {
  if (stop.stop_requested()) return false;
  SKUD_ASSIGN_OR_RETURN(const bool stands, fleet.Publish(decision, holder));
  if (!stands) return false;
  SKUD_ASSIGN_OR_RETURN(auto all, fleet.Survey({&decision, 1}));
  const std::string key = ToString(decision.key);
  const FleetRow row = RowOf(all[key], decision.environment);
  // A person may have changed it already, there or here.
  if (row.decision == nullptr || row.decision->variant != decision.variant) return false;
  Mark(decision, row.revision);
  SKUD_RETURN_IF_ERROR(store_.Exclusively(
      [&] { return stop.stop_requested() ? absl::OkStatus() : store_.Put(decision); }));
  LogInfo("published the ", NounFor(decision), " of ", decision.problem, ": ",
          decision.variant.name());
  // CatchUp passed over a pin that was made during the race, since the store lacked the key then.
  if (RowOf(all[key], AnyEnvironment()).exists && !stop.stop_requested() &&
      !Mirror(fleet, key).ok())
    Owe(key);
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
