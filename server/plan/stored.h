#pragma once

#include <optional>
#include <vector>

#include "db/resilient_store.h"
#include "kernels/family/catalog.h"
#include "server/fleet/fleet.h"

namespace skud {

// The pin and the winner that are stored for one task, less those that have failed to serve it.
class StoredDecisions {
 public:
  // They must outlive it.
  struct Parts {
    const std::vector<DeviceInfo>& devices;
    const Catalog& catalog;
    ResilientStore& store;
    Fleet& fleet;
  };

  // With `any_environment`, a winner of another environment will do if there is no other. With a
  // `named` variant, only decisions for that one will do. It reads nothing yet.
  StoredDecisions(const Parts& parts, const Task& task, bool any_environment,
                  std::optional<Variant> named);

  // Reads the store afresh. Each function takes the same task.
  absl::Status Read(const Task& task);

  // The same, after waiting that long at most for what other nodes know.
  absl::Status FetchAndRead(const Task& task, absl::FunctionRef<absl::Duration()> time_left);

  // The same, but from now on it passes over that one.
  absl::Status SetAside(const Task& task, const Decision& failed, const absl::Status& why);

  void set_winner(Decision winner) { winner_ = std::move(winner); }

  const std::optional<Decision>& pin() const { return pin_; }
  const std::optional<Decision>& winner() const { return winner_; }
  size_t failures() const { return failed_.size(); }

  // Whether the store has had a winner that will not do. If that is not condemned, as one that does
  // not build is not, a tuning would take it for a hit.
  bool has_passed_over_winner() const { return has_passed_over_winner_; }

 private:
  bool WillDo(const Decision& decision) const;
  absl::StatusOr<std::optional<Decision>> FindInAnyEnvironment(const Task& task) const;

  const Parts* parts_;
  bool any_environment_;
  std::optional<Variant> named_;
  std::vector<Key> keys_;  // The task's, and then the others whose pins hold for it.
  std::optional<Decision> pin_;
  std::optional<Decision> winner_;
  std::vector<Decision> failed_;
  bool has_passed_over_winner_ = false;
};

}  // namespace skud
