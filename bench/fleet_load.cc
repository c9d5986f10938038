// What a thousand nodes cost PostgreSQL. The nodes are simulated, with a daemon's statements and
// pauses, and share a bounded pool of connections as they would behind PgBouncer. The argument is
// the URL of an empty database, or "new" to start a server.

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "bench/measure.h"
#include "core/base/status.h"
#include "db/fleet_store.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/postgres.h"
#include "tuner/schedule/tuning_queue.h"

namespace skud {
namespace {

using Clock = std::chrono::steady_clock;
using test::Ok;

constexpr int kNodes = 1000;
constexpr int kConnections = 32;
constexpr int kDecisions = 100'000;
constexpr int kWorkloadKeys = 100;
constexpr std::chrono::seconds kTuningTime(1);
constexpr std::chrono::seconds kPollPeriod(2);
constexpr absl::Duration kLease = absl::Minutes(10);

// Runs the nodes' turns, in order of time, on whichever connection is free.
class Pool {
 public:
  // Gives the time of the node's next turn, or none when it is done.
  using Turn = std::function<std::optional<Clock::time_point>(int node, FleetStore&)>;

  explicit Pool(const std::string& url) {
    for (int i = 0; i < kConnections; ++i)
      connections_.push_back(Ok(FleetStore::Connect(url, absl::Minutes(1))));
  }

  FleetStore& one() { return connections_.front(); }

  // Gives the seconds until all are done.
  double Run(const Turn& turn) {
    const Clock::time_point start = Clock::now();
    for (int node = 0; node < kNodes; ++node) due_.emplace(start, node);
    left_ = kNodes;
    std::vector<std::jthread> threads;
    threads.reserve(kConnections);
    for (FleetStore& fleet : connections_) threads.emplace_back([&] { Serve(fleet, turn); });
    threads.clear();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

 private:
  void Serve(FleetStore& fleet, const Turn& turn) {
    for (std::unique_lock lock(mutex_); left_ > 0;) {
      if (due_.empty() || due_.begin()->first > Clock::now()) {
        changed_.wait_for(lock, std::chrono::milliseconds(5));
        continue;
      }
      const int node = due_.extract(due_.begin()).mapped();
      lock.unlock();
      const std::optional<Clock::time_point> next = turn(node, fleet);
      lock.lock();
      if (next) due_.emplace(*next, node);
      if (!next) --left_;
    }
  }

  std::vector<FleetStore> connections_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, int> due_;
  int left_ = 0;
};

FleetStore::Lease LeaseOf(const Decision& decision, int node) {
  return {ToString(decision.key), decision.environment, absl::StrCat("node", node)};
}

// A node that is asked for a workload: it reads each key through, and then tunes or waits for those
// that were missing.
class Starter {
 public:
  struct Totals {
    std::atomic<int64_t> statements = 0;
    std::atomic<int64_t> tunings = 0;
  };

  Starter(int node, const std::vector<Decision>& workload, Totals& totals)
      : node_(node), unread_(workload), totals_(totals) {}

  std::optional<Clock::time_point> TakeTurn(FleetStore& fleet) {
    const Clock::time_point now = Clock::now();
    if (now >= next_poll_) {
      Count(fleet.GetState());
      next_poll_ = now + kPollPeriod;
    } else if (tuning_ != nullptr) {
      if (Count(fleet.Publish(*tuning_, LeaseOf(*tuning_, node_).holder))) ++totals_.tunings;
      tuning_ = nullptr;
    } else if (!unread_.empty()) {
      if (!IsDecided(fleet, unread_.front())) missing_.push_back({&unread_.front()});
      unread_ = unread_.subspan(1);
    } else if (missing_.empty()) {
      return std::nullopt;
    } else {
      return Attempt(fleet, now);
    }
    return now;
  }

 private:
  struct Job {
    const Decision* decision;
    Clock::time_point not_before;
    int times_held = 0;
  };

  template <typename T>
  T Count(absl::StatusOr<T> result) {
    ++totals_.statements;
    return Ok(std::move(result));
  }

  bool IsDecided(FleetStore& fleet, const Decision& decision) {
    return !Count(fleet.Find(ToString(decision.key))).decisions.empty();
  }

  Clock::time_point Attempt(FleetStore& fleet, Clock::time_point now) {
    const auto job =
        std::ranges::find_if(missing_, [&](const Job& j) { return j.not_before <= now; });
    if (job == missing_.end()) return std::ranges::min(missing_, {}, &Job::not_before).not_before;
    const Decision& decision = *job->decision;
    const FleetStore::Lease lease = LeaseOf(decision, node_);
    if (const FleetStore::Found found = Count(fleet.Find(lease.key)); found.decisions.empty()) {
      if (!found.leases.empty() || !Count(fleet.Take(lease, kLease))) {
        job->not_before =
            now + absl::ToChronoMilliseconds(TuningQueue::PauseWhileHeld(job->times_held++));
        return now;
      }
      if (IsDecided(fleet, decision)) {
        ++totals_.statements;
        fleet.Release(lease).IgnoreError();
      } else {
        tuning_ = &decision;
      }
    }
    missing_.erase(job);
    return tuning_ != nullptr ? now + kTuningTime : now;
  }

  int node_;
  std::span<const Decision> unread_;
  Totals& totals_;
  std::vector<Job> missing_;
  const Decision* tuning_ = nullptr;
  Clock::time_point next_poll_;
};

absl::Status StartAll(Pool& pool, const char* name, const std::vector<Decision>& workload,
                      int64_t expected_tunings) {
  Starter::Totals totals;
  std::vector<Starter> nodes;
  nodes.reserve(kNodes);
  for (int node = 0; node < kNodes; ++node) nodes.emplace_back(node, workload, totals);
  const double seconds =
      pool.Run([&](int node, FleetStore& fleet) { return nodes[node].TakeTurn(fleet); });
  std::cout << absl::StreamFormat("%s: %d tunings and %d statements in %.1f s\n", name,
                                  totals.tunings.load(), totals.statements.load(), seconds);
  return totals.tunings == expected_tunings ? absl::OkStatus()
                                            : absl::InternalError("a key was not tuned just once");
}

void PrintLatency(const char* name, const std::function<void()>& call) {
  std::vector<double> times_us(5000);
  for (double& took : times_us) took = MicrosecondsPerCall(1, call);
  std::ranges::sort(times_us);
  std::cout << absl::StreamFormat("%s: median %.0f us, 99th percentile %.0f us\n", name,
                                  Median(times_us), times_us[times_us.size() * 99 / 100]);
}

absl::Status Run(const std::string& argument) {
  std::optional<test::PostgresServer> server;
  Pool pool(argument == "new" ? server.emplace().Url() : argument);
  if (!Ok(pool.one().List({}, {})).decisions.empty()) return Invalid("that fleet is not empty");
  const DeviceInfo gpu = test::PretendGpu();

  std::vector<std::string> keys(kDecisions);
  std::atomic<int> next = 0;
  const double seconds =
      pool.Run([&](int node, FleetStore& fleet) -> std::optional<Clock::time_point> {
        const int index = next++;
        if (index >= kDecisions) return std::nullopt;
        const Decision decision = test::NumberedDecision(index, gpu);
        const FleetStore::Lease lease = LeaseOf(decision, node);
        if (Ok(fleet.Take(lease, kLease)) && Ok(fleet.Publish(decision, lease.holder)))
          keys[index] = lease.key;
        return Clock::now();
      });
  if (std::ranges::count(keys, "") > 0) return absl::InternalError("a decision was turned away");
  std::cout << absl::StreamFormat(
      "%d nodes on %d connections lease and publish %d keys in %.1f s\n", kNodes, kConnections,
      kDecisions, seconds);
  if (server)
    std::cout << "they take "
              << server->Sql("SELECT pg_size_pretty(pg_total_relation_size('skud_decisions'))")
              << "\n";

  std::mt19937 random(1);
  PrintLatency("a lookup", [&] { Ok(pool.one().Find(keys[random() % kDecisions])); });
  PrintLatency("a poll", [&] { Ok(pool.one().GetState()); });

  std::vector<Decision> workload(kWorkloadKeys);
  for (int i = 0; i < kWorkloadKeys; ++i) workload[i] = test::NumberedDecision(kDecisions + i, gpu);
  SKUD_RETURN_IF_ERROR(StartAll(pool, "all start on 100 untuned keys", workload, kWorkloadKeys));
  return StartAll(pool, "all start on 100 tuned keys", workload, 0);
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "URL|new", skud::Run); }
