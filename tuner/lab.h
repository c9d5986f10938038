#pragma once

#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "core/decision.h"
#include "kernels/binary_cache.h"
#include "kernels/catalog.h"
#include "tuner/device_gate.h"
#include "tuner/options.h"
#include "tuner/worker_process.h"

namespace skud {

// The daemon's handle on one device's worker. The worker starts when it is needed, and when a
// candidate kills it, the next call starts another and sets its bench up again.
//
// A candidate's failure is data: a Trial. A Status means that the work cannot go on. For one
// thread, which must live as long as the worker is to.
class Lab {
 public:
  // The worker has a bench for each job, so a verification can cut into a tuning.
  enum class Bench : uint8_t { kTuning, kVerifying, kProbe };

  Lab(DeviceInfo device, const TunerOptions& options, const Catalog& catalog, BinaryCache& binaries,
      DeviceGate& gate, std::stop_token stop);
  ~Lab();

  // Puts a task on a bench, in place of what was there, and compiles these variants in parallel.
  absl::Status Prepare(Bench bench, const Task& task, bool special_values,
                       const std::vector<std::string>& variants);

  // For prepared variants. The outcome is kTimed if all is well, and then the binaries are in the
  // cache. Time gives one sample.
  absl::StatusOr<Trial> Check(Bench bench, const std::string& variant);
  absl::StatusOr<Trial> Time(Bench bench, const std::string& variant);

  // The candidates for the prepared task that only the device can tell of.
  absl::StatusOr<std::vector<std::string>> Discover(Bench bench);

  // The bytes a second of a streaming copy, now.
  absl::StatusOr<double> MeasureBandwidth();
  double best_bandwidth() const { return best_bandwidth_; }

  // Gives the bench's memory back.
  void Release(Bench bench);

  // Ends the worker, which gives all back.
  void Dismiss();

  bool has_worker() const { return worker_ != nullptr; }

  struct Counts {
    int64_t workers = 0;  // Alive now.
    int64_t workers_lost = 0;
    std::map<Outcome, int64_t> rejections;
  };
  Counts counts() const { return {has_worker() ? 1 : 0, workers_lost_, rejections_}; }

 private:
  struct Setup {
    std::string problem;
    bool wide_index = false;
    bool special_values = false;
    int processors = 1;
    std::set<std::string> variants;
    bool is_on_bench = false;  // Of the present worker.
    std::map<std::string, std::string> unbuilt;
    double plain_seconds = 0;
  };

  absl::Status Ask(const worker::Request& request, worker::Reply& reply, absl::Duration timeout);
  void Lose(absl::string_view why);
  absl::Status Restore(Bench bench);
  absl::StatusOr<Trial> Try(Bench bench, const std::string& variant, bool timed);

  const DeviceInfo device_;
  const TunerOptions& options_;
  const Catalog& catalog_;
  BinaryCache& binaries_;
  DeviceGate& gate_;
  const std::stop_token stop_;
  std::unique_ptr<WorkerProcess> worker_;
  std::map<Bench, Setup> setups_;
  double best_bandwidth_ = 0;
  int64_t workers_lost_ = 0;
  std::map<Outcome, int64_t> rejections_;
};

}  // namespace skud
