#include "tuner/worker/watchdog.h"

#include <algorithm>
#include <utility>

namespace skud {

Watchdog::Alarm Watchdog::Observe(const Glance& glance) {
  const absl::Duration seen = std::min(glance.elapsed, kLongestGlance);
  const absl::Duration charge = glance.state == State::kAsleep ? seen : std::min(seen, glance.cpu);
  const absl::Duration none;
  charged_ += charge;
  for_step_ =
      std::exchange(step_, glance.beat.step) == glance.beat.step ? for_step_ + charge : none;
  stopped_ = glance.state == State::kStopped ? stopped_ + seen : none;
  uncharged_ = charge == none ? uncharged_ + seen : none;

  if (stopped_ > kLongestStop || uncharged_ > kLongestStarvation) return Alarm::kStalled;
  switch (glance.beat.activity) {
    case Activity::kCompiling:
      return for_step_ > kLongestCompile ? Alarm::kStalled : Alarm::kNone;
    case Activity::kRunningCandidate:
      return for_step_ > limits_.candidate ? Alarm::kCandidateOverdue : Alarm::kNone;
    case Activity::kStartingLibrary:
      return for_step_ > limits_.setting_up + limits_.candidate ? Alarm::kCandidateOverdue
                                                                : Alarm::kNone;
    default:
      return for_step_ > limits_.setting_up ? Alarm::kSettingUpOverdue : Alarm::kNone;
  }
}

}  // namespace skud
