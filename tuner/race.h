#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The rules of a timing race. They see only numbers.

namespace skud {

struct Entrant {
  std::string name;
  int64_t workspace_bytes = 0;
  std::vector<double> samples_us;
};

// The mean of the middle half of the samples, of which there must be one.
double TypicalTime(std::span<const double> samples_us);

// The standard deviation of a sample, as a fraction of the time. Outliers and slow drift leave it
// nearly alone.
double Noise(std::span<const Entrant> entrants);

// Who must be timed once more, in turn. Empty when the race is over: the rest are clearly slower,
// or too close to call however long they are timed.
std::vector<size_t> NextRound(std::span<const Entrant> entrants);

// Of those that are not clearly slower than the fastest, the one with least workspace, and then the
// first by name. So noise does not choose between equals. Empty if no one has a sample. One
// that was measured more than `widest_tie` behind is not an equal, however noisy the race.
std::optional<size_t> PickWinner(std::span<const Entrant> entrants, double widest_tie = 1);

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
