#include "server/fleet/fleet.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "db/rows.h"

namespace skud {
namespace {

// So that a change reaches every node well within ten seconds.
constexpr absl::Duration kLongestPollPeriod = absl::Seconds(2);

// A lease outlives a few lost renewals.
constexpr int kRenewalsPerLease = 5;

// A call may wait for a poll and a step, and then make several statements of its own.
constexpr int kTimeoutsPerCall = 3;

std::string NewHolder() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return absl::StrCat(host.data(), "/", RandomToken());
}

// To skuctl, Unavailable would mean that no daemon answers.
absl::Status ForOperator(const absl::Status& status) {
  if (status.ok() || absl::IsInvalidArgument(status)) return status;
  return absl::FailedPreconditionError(absl::StrCat("cannot use the fleet: ", status.message()));
}

}  // namespace

Fleet::Fleet(const FleetOptions& options, ResilientStore& store, const Validator& validator)
    : options_(options),
      holder_(NewHolder()),
      store_(store),
      validator_(validator),
      replica_(store, validator),
      link_({options.url, options.timeout,
             std::min(kLongestPollPeriod, options.lease / kRenewalsPerLease)},
            {std::bind_front(&Fleet::Poll, this), [this](FleetStore& fleet) {
               return replica_.Step(fleet, std::bind_front(&Fleet::Offer, this));
             }}) {}

absl::Status Fleet::Poll(FleetStore& fleet, const FleetStore::State& state) {
  replica_.Observe(state);
  std::vector<FleetStore::Lease> earned;
  std::unique_lock lock(mutex_);
  for (auto& [key, claimed] : leases_) {
    const int64_t progress = *claimed.progress;
    if (std::exchange(claimed.renewed_at, progress) != progress) earned.push_back(claimed.lease);
  }
  lock.unlock();
  for (const FleetStore::Lease& lease : earned) {
    if (state.writable) SKUD_RETURN_IF_ERROR(fleet.Renew(lease, options_.lease));
  }
  return absl::OkStatus();
}

bool Fleet::Holds(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return leases_.contains(key);
}

absl::StatusOr<bool> Fleet::Offer(FleetStore& fleet, const Decision& owed) {
  const FleetStore::Lease lease{ToString(owed.key), owed.environment, holder_};
  if (state() != FleetLink::State::kUp || Holds(lease.key)) return false;
  SKUD_ASSIGN_OR_RETURN(const bool taken, fleet.Take(lease, options_.lease));
  if (!taken) return false;
  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> still, replica_.Mirror(fleet, lease.key));
  const auto decision = std::ranges::find(still, owed.environment, &Decision::environment);
  if (decision != still.end()) return replica_.Publish(fleet, *decision, holder_);
  SKUD_RETURN_IF_ERROR(fleet.Release(lease));
  return true;
}

Fleet::Subject Fleet::SubjectOf(const Task& task) const {
  return {{ToString(task.key), validator_.EnvironmentOf(task), holder_},
          std::bind_front(&Validator::AdoptCondemnations, &validator_, task)};
}

Fleet::Subject Fleet::SubjectOf(const Key& key, const Environment& environment) const {
  return {{ToString(key), environment, holder_},
          std::bind_front(&Validator::AdoptCrashes, &validator_, key, environment)};
}

bool Fleet::Fetch(const Task& task, absl::Duration timeout) {
  return state() != FleetLink::State::kOff && Fetch(SubjectOf(task), timeout);
}

bool Fleet::Fetch(const Key& key, const Environment& environment) {
  return state() != FleetLink::State::kOff && Fetch(SubjectOf(key, environment), options_.timeout);
}

bool Fleet::Fetch(const Subject& subject, absl::Duration timeout) {
  const auto leases =
      link_.Call(std::min(timeout, options_.timeout), [this, subject](FleetStore& fleet) {
        return replica_.Mirror(fleet, subject.lease.key, subject.adopt);
      });
  return leases.ok() && std::ranges::any_of(*leases, [&](const FleetStore::Lease& lease) {
           return lease.holder != holder_ && lease.environment == subject.lease.environment;
         });
}

bool Fleet::Claim(const Task& task, Progress progress) {
  return Claim(SubjectOf(task), std::move(progress));
}

bool Fleet::Claim(const Key& key, const Environment& environment, Progress progress) {
  return Claim(SubjectOf(key, environment), std::move(progress));
}

bool Fleet::Claim(const Subject& subject, Progress progress) {
  // A node that cannot take a lease tunes for itself.
  if (state() != FleetLink::State::kUp) return true;
  const FleetStore::Lease& lease = subject.lease;
  const absl::StatusOr<bool> is_ours = link_.Call(
      kTimeoutsPerCall * options_.timeout,
      [this, subject](FleetStore& fleet) -> absl::StatusOr<bool> {
        SKUD_ASSIGN_OR_RETURN(const bool taken, fleet.Take(subject.lease, options_.lease));
        if (taken)
          SKUD_RETURN_IF_ERROR(replica_.Mirror(fleet, subject.lease.key, subject.adopt).status());
        return taken;
      });
  if (is_ours.value_or(false)) {
    const std::lock_guard lock(mutex_);
    leases_[lease.key] = {lease, std::move(progress)};
  }
  // Losing a conflict is not an outage.
  return is_ours.value_or(!absl::IsAborted(is_ours.status()));
}

void Fleet::Release(const Key& key) {
  std::unique_lock lock(mutex_);
  const auto held = leases_.extract(ToString(key));
  lock.unlock();
  if (held.empty()) return;
  link_.Post([lease = held.mapped().lease](const absl::StatusOr<FleetStore*>& fleet) {
    return fleet.ok() ? (*fleet)->Release(lease) : fleet.status();
  });
}

absl::StatusOr<bool> Fleet::Publish(const Decision& decision, std::stop_token stop) {
  const std::string key = ToString(decision.key);
  if (Holds(key)) {
    const absl::StatusOr<bool> stands =
        link_.Call(kTimeoutsPerCall * options_.timeout, [this, decision, stop](FleetStore& fleet) {
          return replica_.Publish(fleet, decision, holder_, stop);
        });
    if (stands.ok()) {
      if (!*stands && !stop.stop_requested())
        LogWarning("the lease on ", decision.problem, " ended before it was tuned");
      const std::lock_guard lock(mutex_);
      if (*stands) leases_.erase(key);
      return *stands;
    }
  }
  return store_.Exclusively([&]() -> absl::StatusOr<bool> {
    if (stop.stop_requested()) return false;
    SKUD_RETURN_IF_ERROR(store_.Put(decision));
    Share(decision.key);
    return true;
  });
}

std::vector<absl::Status> Fleet::Seed(std::vector<Decision>& decisions) {
  struct Seeded {
    std::vector<Decision> decisions;
    std::vector<absl::Status> results;
  };
  std::vector<absl::Status> results(decisions.size());
  for (int64_t first = 0; first < std::ssize(decisions); first += kPageRows) {
    const auto page = decisions.begin() + first;
    const Seeded given{{page, page + std::min(kPageRows, std::ssize(decisions) - first)}};
    absl::StatusOr<Seeded> done = link_.Call(
        kTimeoutsPerCall * options_.timeout,
        [this, given](FleetStore& fleet) -> absl::StatusOr<Seeded> {
          Seeded seeded = given;
          std::vector<Decision> winners = given.decisions;
          std::erase_if(winners, std::mem_fn(&Decision::is_pin));  // They are the node's own.
          if (state() == FleetLink::State::kUp) SKUD_RETURN_IF_ERROR(fleet.Seed(winners, holder_));
          SKUD_ASSIGN_OR_RETURN(seeded.results, replica_.Compare(fleet, seeded.decisions));
          return seeded;
        });
    if (!done.ok()) break;
    std::ranges::move(done->decisions, page);
    std::ranges::move(done->results, results.begin() + first);
  }
  return results;
}

void Fleet::Share(const Key& key) {
  if (state() != FleetLink::State::kOff) replica_.Owe(ToString(key));
}

void Fleet::Share(const Condemnation& condemnation) {
  if (state() != FleetLink::State::kUp) return;
  link_
      .Call(kTimeoutsPerCall * options_.timeout,
            [condemnation](FleetStore& fleet) { return fleet.Condemn(condemnation); })
      .IgnoreError();
}

void Fleet::NoteWrong(const Decision& decision, const absl::Status& why) {
  if (!decision.measured_here && !decision.fleet.empty())
    replica_.Skip(ToString(decision.key), decision.variant.name(), why);
}

absl::StatusOr<Page> Fleet::List(const Filter& filter, const PageRequest& request) {
  absl::StatusOr<Page> page =
      link_.Call(kTimeoutsPerCall * options_.timeout,
                 [=](FleetStore& fleet) { return fleet.List(filter, request); });
  SKUD_RETURN_IF_ERROR(ForOperator(page.status()));
  return page;
}

absl::Status Fleet::Pin(const Decision& pin) {
  return ForOperator(
      link_.Call(kTimeoutsPerCall * options_.timeout, [this, pin](FleetStore& fleet) {
        SKUD_RETURN_IF_ERROR(fleet.Pin(pin, holder_));
        return replica_.Mirror(fleet, ToString(pin.key)).status();
      }));
}

absl::StatusOr<int64_t> Fleet::Forget(const Filter& filter) {
  int64_t count = 0;
  for (std::optional<std::string> from = ""; from;) {
    const absl::StatusOr<FleetStore::Forgotten> forgotten = link_.Call(
        kTimeoutsPerCall * options_.timeout,
        [filter, after = *from](FleetStore& fleet) { return fleet.Forget(filter, after); });
    SKUD_RETURN_IF_ERROR(ForOperator(forgotten.status()));
    count += forgotten->count;
    from = forgotten->next;
  }
  return count;
}

}  // namespace skud
