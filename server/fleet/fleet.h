#pragma once

#include <map>
#include <mutex>
#include <string>

#include "server/fleet/link.h"
#include "server/fleet/replica.h"
#include "tuner/search/peers.h"

namespace skud {

struct FleetOptions {
  std::string url;  // Empty for a node on its own.
  // How long the keys that a dead node was tuning stay its own.
  absl::Duration lease = absl::Seconds(10);
  // A statement that takes longer than this begins an outage.
  absl::Duration timeout = absl::Seconds(2);
};

// This node's part in the fleet. With no URL, or in an outage, it acts as a fleet of one.
// Thread-safe.
class Fleet final : public Peers {
 public:
  // The references must outlive it.
  Fleet(const FleetOptions& options, ResilientStore& store, const Validator& validator);

  bool Fetch(const Task& task, absl::Duration timeout) override;
  bool Claim(const Task& task, Progress progress) override;
  void Release(const Task& task) override { Release(task.key); }
  absl::StatusOr<bool> Publish(const Decision& decision, std::stop_token stop) override;

  // The same for a function's key.
  bool Fetch(const Key& key, const Environment& environment);
  bool Claim(const Key& key, const Environment& environment, Progress progress);
  void Release(const Key& key);

  // Tells the fleet at once, if it can be told.
  void Share(const Condemnation& condemnation);

  // Has a key that was written to the store reconciled with the fleet, soon.
  void Share(const Key& key);

  // Has every key in the store reconciled with the fleet, soon.
  void ShareAll() { replica_.AuditSoon(); }

  // Counts an adopted decision that has failed verification.
  void NoteWrong(const Decision& decision, const absl::Status& why);

  // For distinct decisions that are about to be imported: gives the fleet those that it lacks, if
  // it may, and marks those that it then has. For each, gives an error if the fleet's own stands.
  // With no fleet to ask, none does.
  std::vector<absl::Status> Seed(std::vector<Decision>& decisions);

  // An operator's calls, which are FailedPrecondition if the fleet is off, down or read-only. A pin
  // has reached this node's store when it returns. What is forgotten has not.
  absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request) override;
  absl::Status Pin(const Decision& pin);
  absl::StatusOr<int64_t> Forget(const Filter& filter);

  void Leave() { link_.Stop(); }

  FleetLink::State state() const { return link_.state(); }
  absl::Status trouble() const { return link_.trouble(); }
  Replica::Counts counts() const { return replica_.counts(); }

 private:
  struct Claimed {
    FleetStore::Lease lease;
    Progress progress;
    int64_t renewed_at = 0;  // The progress then.
  };

  // What is tuned once.
  struct Subject {
    FleetStore::Lease lease;
    Replica::Adopt adopt;
  };

  Subject SubjectOf(const Task& task) const;
  Subject SubjectOf(const Key& key, const Environment& environment) const;
  bool Fetch(const Subject& subject, absl::Duration timeout);
  bool Claim(const Subject& subject, Progress progress);
  absl::Status Poll(FleetStore& fleet, const FleetStore::State& state);
  absl::StatusOr<bool> Offer(FleetStore& fleet, const Decision& owed);
  bool Holds(const std::string& key) const;

  const FleetOptions options_;
  const std::string holder_;
  ResilientStore& store_;
  const Validator& validator_;
  Replica replica_;

  mutable std::mutex mutex_;
  std::map<std::string, Claimed> leases_;  // By key: those of the tunings under way.

  FleetLink link_;  // Last, since its thread uses the rest.
};

}  // namespace skud
