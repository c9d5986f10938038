#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/clock.h"
#include "tuner/schedule/jobs.h"

namespace skud {

// The Execute calls and self-tests under way, so that people can see and cancel them. Thread-safe.
class Runs {
 public:
  // Lists one until the end of the scope.
  class Run {
   public:
    Run(Runs& runs, std::string problem, std::string device, JobKind kind = JobKind::kExecute);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    void NoteRunning();

    // An error once it has been cancelled.
    absl::Status Check() const { return is_cancelled_ ? CancelledByHand() : absl::OkStatus(); }

   private:
    friend Runs;

    Runs& runs_;
    std::list<Run*>::iterator place_;
    JobInfo info_;
    absl::Time since_;
    std::atomic<bool> is_cancelled_ = false;
  };

  explicit Runs(Clock clock) : clock_(std::move(clock)) {}

  std::vector<JobInfo> Jobs() const;

  // False if there is no such job.
  bool Cancel(uint64_t id);

 private:
  const Clock clock_;
  mutable std::mutex mutex_;
  std::list<Run*> runs_;
};

}  // namespace skud
