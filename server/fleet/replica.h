#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "core/base/lru_cache.h"
#include "db/fleet_store.h"
#include "db/resilient_store.h"
#include "server/fleet/reconcile.h"
#include "server/fleet/validator.h"

namespace skud {

// Keeps the keys in a node's store in step with the fleet's, by the rules of Reconcile. It compares
// states and does not replay events, so a step that is repeated, or cut short by a crash, does no
// harm. It compares a key when the fleet lists a change to it, and all keys when it meets a new
// incarnation of the fleet.
//
// The members that take a FleetStore are for one thread. The others are thread-safe.
class Replica {
 public:
  struct Counts {
    int64_t adopted = 0;
    int64_t published = 0;
    int64_t skipped = 0;
    int64_t unshared = 0;
  };

  // Tries to publish an owed decision. False if it is owed still.
  using Offer = std::function<absl::StatusOr<bool>(FleetStore&, const Decision&)>;

  using Adopt = std::function<absl::Status(const Validator::Verdicts&)>;

  // The references must outlive it.
  Replica(ResilientStore& store, const Validator& validator)
      : store_(store), validator_(validator) {}

  // Notes which fleet this is, and whether it has changes to catch up with.
  void Observe(const FleetStore::State& state);

  // A short piece of catching up, or of paying what is owed. False if none is due.
  absl::StatusOr<bool> Step(FleetStore& fleet, const Offer& offer);

  // Makes the store agree with the fleet on one key, and gives the decisions that are still owed.
  absl::StatusOr<std::vector<Decision>> Mirror(FleetStore& fleet, const std::string& key);

  // The same, and `adopt` takes what the key's group has condemned. Gives the key's leases.
  absl::StatusOr<std::vector<FleetStore::Lease>> Mirror(FleetStore& fleet, const std::string& key,
                                                        const Adopt& adopt);

  // As FleetStore's, and the decision is then in the node's store, as shared, unless `stop` is
  // requested.
  absl::StatusOr<bool> Publish(FleetStore& fleet, Decision decision, const std::string& holder,
                               const std::stop_token& stop = {});

  // Marks those of up to a page of decisions that the fleet has too. For each, gives an error if
  // the fleet has another that would replace it.
  absl::StatusOr<std::vector<absl::Status>> Compare(FleetStore& fleet,
                                                    std::span<Decision> decisions);

  // Has Step look at a key that was written to the store.
  void Owe(std::string key);

  // Has all keys compared, from the next poll.
  void AuditSoon() { is_audit_due_ = true; }

  // Counts and logs a row of the fleet's that is of no use, once for each key and variant.
  void Skip(const std::string& key, const std::string& variant, const absl::Status& why);

  Counts counts() const;

 private:
  absl::StatusOr<std::vector<Decision>> Absorb(const std::string& key,
                                               const FleetStore::Found& found);
  FleetRow RowOf(const FleetStore::Found& found, const Environment& environment) const;
  absl::StatusOr<Remedy> Settle(const Decision* ours, FleetRow row);
  void Mark(Decision& decision, int64_t revision) const;
  absl::Status CatchUp(FleetStore& fleet);
  absl::Status OfferSuccession(FleetStore& fleet, std::span<const Decision> decisions);
  absl::Status Audit(FleetStore& fleet, const std::string& from);
  absl::StatusOr<bool> PayNext(FleetStore& fleet, const Offer& offer);

  ResilientStore& store_;
  const Validator& validator_;

  FleetStore::State state_;
  int64_t seen_revision_ = 0;
  std::deque<FleetStore::Change> changes_;
  std::optional<std::string> audit_from_;  // While all keys are being compared.
  std::string last_paid_;
  int tries_left_ = 0;

  std::atomic<bool> is_audit_due_ = false;
  mutable std::mutex mutex_;
  Counts counts_;  // Its `unshared` is the key being paid, if any, which is not in owed_.
  std::set<std::string> owed_;
  LruCache<bool> skipped_{1 << 12};
};

}  // namespace skud
