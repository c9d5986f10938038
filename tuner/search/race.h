#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/worker/typical_time.h"

// The rules of a timing race. They see only numbers.

namespace skud {

struct Entrant {
  std::string name;
  int64_t workspace_bytes = 0;
  std::vector<double> samples_us;
  bool is_default = false;
};

// The standard deviation of a sample, as a fraction of the time. Outliers and slow drift leave it
// nearly alone.
double Noise(std::span<const Entrant> entrants);

// Who must be timed once more, in turn. Empty when the race is over: the rest are clearly slower,
// or too close to call however long they are timed.
std::vector<size_t> NextRound(std::span<const Entrant> entrants);

struct Winner {
  size_t index;
  // If not, it is the default, and another seems faster by more than a tie but not beyond doubt.
  bool is_settled;

  friend bool operator==(const Winner&, const Winner&) = default;
};

// The default, unless another is clearly faster. Otherwise, of those within a tie of the fastest,
// the one with least workspace, and then the first by name. So noise does not choose between
// equals. Empty if no one has a sample.
std::optional<Winner> PickWinner(std::span<const Entrant> entrants);

// For a race whose time is up: the default and its few best rivals, while the winner is unsettled.
std::vector<size_t> NextExtraRound(std::span<const Entrant> entrants);

// The state of a device around a race.
struct Conditions {
  bool is_gpu = false;
  double noise = 0;
  double bandwidth = 0;       // Of a streaming copy: the worse of before and after.
  double best_bandwidth = 0;  // The best that this device has shown.
  double peak_bandwidth = 0;  // What its memory could do; 0 if unknown.
};

// Whether other work or throttling may have chosen the winner.
bool IsDisturbed(const Conditions& conditions);

}  // namespace skud
