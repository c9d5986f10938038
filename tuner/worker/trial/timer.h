#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernels/family/catalog.h"
#include "tuner/worker/trial/setup.h"

namespace skud {

struct TimeSample {
  std::string refusal;
  double time_us = 0;
};

// Times variants over operands that rotate, so that no cache holds them. A small problem on the CPU
// keeps to one set, since in use its operands are in the cache.
class Timer {
 public:
  // The setup must be open, and outlive it.
  explicit Timer(TrialSetup& setup) : setup_(setup) {}

  // One sample of the time of a launch. It overwrites the outputs of the side that ran last.
  absl::StatusOr<TimeSample> Time(const Candidate& candidate);

 private:
  // Copies of one form of the constants, and a launch over each.
  struct Prepared {
    std::vector<std::vector<Memory>> forms;
    std::vector<Pointers> launches;
  };

  absl::Status PlanSeries();
  // With its constants prepared, which is not timed.
  absl::StatusOr<std::vector<Pointers>> LaunchesOf(const Program& program,
                                                   const Binaries& binaries);

  TrialSetup& setup_;
  Scratch::Side side_ = Scratch::kPlain;
  Memory rotation_;
  Memory eviction_;
  std::span<std::byte> evicting_;
  int64_t affordable_ = 1;  // The launches that a sample has time for.
  std::vector<Pointers> series_;
  std::map<std::string, Prepared> prepared_;
  std::byte* workspace_ = nullptr;                // That the stopwatches use.
  std::map<std::string, Stopwatch> stopwatches_;  // Last, since they point into all the above.
};

}  // namespace skud
