#pragma once

#include <cmath>
#include <functional>
#include <list>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "tuner/schedule/attempt.h"
#include "tuner/schedule/jobs.h"

namespace skud {

// The tunings, one a key, and all the rules of their order, bounds and retries. It does no work and
// reads no clock. Not thread-safe.
//
//   a job that is     becomes
//   queued            running, when a device is free; those that someone waits for go first
//   running           what Finish says, by how its attempt ended; or if it runs at idle priority,
//                     queued, as soon as someone waits for the device
//   held              running, after a short pause
//   resting           running, after the retry delay; or queued, if someone waits for it
//   cancelled         queued, if someone waits for it
class TuningQueue {
 public:
  // Of those queued, running or held. Half is kept for callers who wait.
  static constexpr size_t kMaxActive = 4096;
  // Of those resting or cancelled. Past it, the oldest is dropped.
  static constexpr size_t kMaxDormant = 1024;
  // After this many, a key is left until someone asks for it again, and a provisional winner
  // stands. It also stands once a second race has been disturbed.
  static constexpr int kMaxRetries = 5;
  // A job that has run this long lets much smaller ones cut in.
  static constexpr absl::Duration kTurn = absl::Seconds(2);

  struct Job {
    enum class Halt : uint8_t { kNone, kCancelled, kOverruled, kRetired, kHurried };

    uint64_t id;
    Task task;
    double work;
    Purpose purpose;
    JobState state = JobState::kQueued;
    absl::Time since;  // In that state.
    absl::Time due;
    int retries = 0;
    int times_held = 0;
    std::string note;
    SearchBudget budget;
    Waiters<Decision> waiters;

    // While it runs.
    std::string device;
    std::stop_source stop{std::nostopstate};
    bool is_idle = false;
    Halt halt = Halt::kNone;
    std::optional<Decision> unpublished;
    SearchProgress progress;
  };

  // Before the next attempt, when this many before the last were also held elsewhere.
  static absl::Duration PauseWhileHeld(int times_held);

  explicit TuningQueue(absl::Duration retry_delay) : retry_delay_(retry_delay) {}

  // Finds or adds the job of the key, and of the definition if it has one. ResourceExhausted if the
  // queue is full.
  absl::StatusOr<Job*> Ask(const Task& task, Purpose purpose, bool waits, absl::Time now);

  // The job that the device should now run, if any. It stays valid until Finish. With `long_job`,
  // which the device is running, it is one that may cut into that.
  Job* Start(const DeviceInfo& device, absl::Time now, const Job* long_job = nullptr);
  void Finish(Job& job, Attempt attempt, absl::Time now);

  // A job on the CPU that no one waits for starts only when about one core is free, and a second
  // race only when all its threads would have one.
  void set_free_cores(double cores) { free_cores_ = cores; }

  // When Start will next give a job, unless something changes.
  absl::Time NextDue(const DeviceInfo& device) const;

  // For keys that a person has just changed. No attempt that has begun may be published, and only
  // the jobs that someone waits for go on.
  void Overrule(const std::function<bool(const Key&)>& is_changed);

  // For tasks whose op has been defined anew or removed. Their jobs end, whoever waits.
  void Retire(const std::function<bool(const Task&)>& is_stale);

  // False if there is no such job.
  bool Cancel(uint64_t id, absl::Time now);

  // Tells all who wait, and stops what is running.
  void Close(const absl::Status& why);

  bool IsHeld(const Key& key) const;
  const std::list<Job>& jobs() const { return jobs_; }

 private:
  bool CanStartOn(const Job& job, const DeviceInfo& device) const;
  void Hurry(const Task& awaited);
  void Rest(Job& job, Purpose purpose, const absl::Status& why, absl::Time now);
  void MakeDormant(Job& job, JobState state, absl::Time now, absl::Time due);
  void Erase(const Job& job);

  absl::Duration retry_delay_;
  double free_cores_ = INFINITY;
  std::list<Job> jobs_;
};

}  // namespace skud
