#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/plan/store.h"
#include "db/postgres.h"

namespace skud {

// The decisions that a fleet shares, over one connection to PostgreSQL. Each call is one statement,
// with Postgres's errors. Nothing that it returns has been checked for legality. Not thread-safe.
class FleetStore {
 public:
  struct State {
    std::string id;
    int64_t revision = 0;  // Of the latest change.
    bool writable = false;
    // It changes whenever rows may have been lost with no trace: with another server, a restart, a
    // promotion, a restore or a TRUNCATE.
    std::string incarnation;
    std::string predecessor;  // The id of the fleet whose place it took, if any.
  };

  // The sole right to publish a key's winner in an environment, until it expires by the database's
  // clock.
  struct Lease {
    std::string key;
    Environment environment;
    std::string holder;

    friend bool operator==(const Lease&, const Lease&) = default;
  };

  // All that is known of one key.
  struct Found {
    // For each environment, its decision with trials, or why its row cannot be read.
    std::vector<std::pair<Environment, absl::StatusOr<Decision>>> decisions;
    std::vector<std::pair<Environment, Trial>> condemned;  // For the key's group.
    std::vector<Lease> leases;                             // Those that have not expired.
    std::vector<std::pair<Environment, int64_t>> changes;

    // Of the last time that its row was pinned, replaced or forgotten; or 0.
    int64_t RevisionOf(const Environment& environment) const;
  };

  struct Change {
    int64_t revision;
    std::string key;
  };

  struct Forgotten {
    int64_t count = 0;
    std::optional<std::string> next;  // Where to go on from, unless that was all.
  };

  // Creates or migrates the tables if need be.
  static absl::StatusOr<FleetStore> Connect(const std::string& url, absl::Duration timeout);

  absl::StatusOr<State> GetState();

  // If it is empty and has no predecessor, the fleet with that id becomes it.
  absl::Status Succeed(const std::string& id);
  absl::StatusOr<Found> Find(const std::string& key);

  // By key, for up to a page of them: their changes, and their decisions without trials.
  absl::StatusOr<std::map<std::string, Found>> Survey(std::span<const Decision> of);

  // False if another holder has it. A winner may have been published since the last Find, so look
  // again after it.
  absl::StatusOr<bool> Take(const Lease& lease, absl::Duration duration);
  absl::Status Renew(const Lease& lease, absl::Duration duration);
  absl::Status Release(const Lease& lease);

  // Stores the decision and the condemnations among its trials, and ends the lease. False, with no
  // change, unless `holder` has an unexpired lease on it.
  absl::StatusOr<bool> Publish(const Decision& decision, const std::string& holder);

  // It replaces any verdict on that variant.
  absl::Status Condemn(const Condemnation& condemnation);

  // A person's changes. They need no lease, and end any, so that no tuning under way undoes them.
  // Seed stores those of up to a page of distinct decisions that the fleet lacks, or has only as
  // provisional.
  absl::Status Pin(const Decision& pin, const std::string& node);
  absl::Status Seed(std::span<const Decision> decisions, const std::string& node);

  // The first page of those after a revision, in order.
  absl::StatusOr<std::vector<Change>> ChangesAfter(int64_t revision);

  // As a Store's, but Forget too goes a page at a time.
  absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request);
  absl::StatusOr<Forgotten> Forget(const Filter& filter, const std::string& from);

 private:
  explicit FleetStore(Postgres postgres) : postgres_(std::move(postgres)) {}

  absl::StatusOr<bool> GivesARow(const std::string& sql, const std::vector<std::string>& values);

  Postgres postgres_;
};

}  // namespace skud
