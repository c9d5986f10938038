#pragma once

#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "kernels/compile/binary_cache.h"
#include "kernels/family/catalog.h"
#include "kernels/op/values.h"
#include "tuner/worker/options.h"
#include "tuner/worker/pool.h"
#include "tuner/worker/progress.h"

namespace skud {

// One job's use of a worker. When the worker is lost it starts another, sets the task up again and
// repeats the trial, so that only evidence against a candidate is ever reported.
//
// A candidate's failure is data: a Trial. A Status means that the job cannot go on, and is
// Cancelled if it was asked to stop. For one thread.
class TrialRunner {
 public:
  using Names = std::vector<std::string>;

  // They must outlive it.
  struct Parts {
    WorkerPool& pool;
    const TunerOptions& options;
    const Catalog& catalog;
    BinaryCache& binaries;
  };

  struct JobContext {
    int64_t budget_bytes = 0;
    std::stop_token stop;
    Progress progress = std::make_shared<std::atomic<int64_t>>();
    // Called between trials, and while timing waits for the device. It may do other jobs, and says
    // whether anyone is waiting for this one.
    std::function<bool()> pause = [] { return true; };
    bool is_awaited = true;    // When it begins.
    bool is_idle = false;      // Its workers run at idle priority.
    Binaries* used = nullptr;  // If it is set, it gets every binary that the job needs.
  };

  TrialRunner(const Parts& parts, JobContext context)
      : parts_(parts), context_(std::move(context)) {}
  TrialRunner(const TrialRunner&) = delete;
  TrialRunner& operator=(const TrialRunner&) = delete;
  ~TrialRunner();  // The worker gives the task's memory back, and is kept unless it was confined.

  // Sets a task up in place of the last, and compiles the variants in parallel. Those for `later`
  // are compiled behind its back.
  absl::Status Prepare(const Task& task, Values values, const Names& variants,
                       const Names& later = {});

  // For prepared variants. The outcome is kTimed if all is well, and then the binaries are in the
  // cache. Time gives one sample.
  absl::StatusOr<Trial> Check(const std::string& variant);
  absl::StatusOr<Trial> Time(const std::string& variant) { return Sample(subject_, variant); }

  // Checks a variant on a second task, which stays set up beside the first.
  absl::StatusOr<Trial> CheckBeside(const Scenario& scenario, const std::string& variant);

  // It is no longer prepared.
  void Drop(const std::string& variant);

  // The candidates for the prepared task that only the device can tell of.
  absl::StatusOr<std::vector<std::string>> Discover();

  // The bytes a second of a streaming copy, now, or 0 if a GPU has no room for one; and the most
  // that the device has shown.
  absl::StatusOr<double> MeasureBandwidth();
  double best_bandwidth() const { return parts_.pool.Note().best_bandwidth; }

  int64_t budget_bytes() const { return context_.budget_bytes; }

  // Of the prepared task's plain variant.
  absl::Duration plain_time() const { return subject_.plain_time; }

  // Whether it has stopped because no one waits for it, and the GPU's memory is wanted.
  bool has_yielded() const { return has_yielded_; }

  // On checks and samples, without any waits and pauses.
  absl::Duration spent() const { return spent_; }

  // Whether a sample had to be taken beside the daemon's other work.
  bool was_crowded() const { return was_crowded_; }

  // Ends the worker, which gives all its memory back.
  void EndWorker();

 private:
  // A task that the worker should have set up.
  struct Setup {
    int place;
    int64_t budget_bytes;
    std::string problem;
    bool wide_index = false;
    Values values = Values::kRandom;
    int processors = 1;
    std::shared_ptr<const Op> op;
    CallersLibrary cublas;
    std::set<std::string> variants;
    Names later;
    std::map<std::string, std::string> unbuilt;
    std::string plain;
    absl::Duration plain_time;
    bool is_ready = false;  // In the present worker.
  };

  absl::Status Prepare(Setup& setup, const Task& task, Values values, const Names& variants,
                       const Names& later);
  absl::StatusOr<double> TimeCopy(int64_t bytes);
  worker::Request RequestFor(const Setup& setup) const;
  bool Pause();
  bool IsUnasked() const;
  absl::Status Restore(Setup& setup);
  Exchange Ask(const Setup& setup, worker::Request& request, worker::Reply& reply);
  absl::Status CountLostWorker(const Exchange& exchange);
  absl::StatusOr<Trial> Try(Setup& setup, const std::string& variant, bool timed);
  absl::StatusOr<Trial> Sample(Setup& setup, const std::string& variant);
  absl::StatusOr<Trial> TrialOf(const std::string& variant, const worker::Reply& reply);
  Trial Rejected(Trial trial) const;
  absl::Duration AllowedOn(const Setup& setup) const;

  const Parts parts_;
  JobContext context_;
  Setup subject_{0, context_.budget_bytes};
  Setup probe_{1};
  Setup beside_{2};

  WorkerPool::Worker worker_;
  bool needs_fresh_worker_ = false;
  bool is_confined_ = false;
  std::optional<std::string> cublas_;  // As WorkerPool::Acquire takes it.
  bool is_awaited_ = context_.is_awaited;
  bool has_yielded_ = false;
  std::set<std::string> run_by_worker_;  // The variants; and "" unless it was fresh.
  std::map<std::string, int> strikes_;
  int workers_lost_ = 0;
  int crowded_waits_ = 0;
  bool was_crowded_ = false;
  absl::Duration spent_;
};

}  // namespace skud
