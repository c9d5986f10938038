#pragma once

#include <functional>

#include "absl/time/time.h"
#include "core/base/status.h"

namespace skud {

// What a caller allows the search of a grid. A zero is not stated.
struct SearchBudget {
  static constexpr int kUsualTrials = 100;
  static constexpr int kMostTrials = 2000;
  static constexpr absl::Duration kMostTime = absl::Hours(1);

  int trials = 0;
  absl::Duration time;

  static absl::StatusOr<SearchBudget> Stated(int trials, double seconds) {
    if (trials < 0 || trials > kMostTrials)
      return Invalid("a search makes up to ", kMostTrials, " trials, not ", trials);
    const double most_seconds = absl::ToDoubleSeconds(kMostTime);
    if (seconds >= 0 && seconds <= most_seconds)
      return SearchBudget{trials, absl::Seconds(seconds)};
    return Invalid("a search takes up to ", most_seconds, " seconds, not ", seconds);
  }

  bool is_stated() const { return trials > 0 || time > absl::ZeroDuration(); }

  // With both limits. To state one lifts the other as far as it goes.
  SearchBudget Completed(absl::Duration usual_time) const {
    if (!is_stated()) return {kUsualTrials, usual_time};
    return {trials > 0 ? trials : kMostTrials, time > absl::ZeroDuration() ? time : kMostTime};
  }
};

struct SearchProgress {
  int trials = 0;
  int most_trials = 0;  // 0 unless a search is under way.
  double best_time_us = 0;

  friend bool operator==(const SearchProgress&, const SearchProgress&) = default;
};

// How a search hears from, and reports to, those who wait for it. A later caller may change its
// budget.
struct SearchObserver {
  std::function<SearchBudget()> budget = [] { return SearchBudget(); };
  std::function<void(const SearchProgress&)> report = [](const SearchProgress&) {};
};

}  // namespace skud
