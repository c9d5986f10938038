#include "tuner/worker/evidence.h"

namespace skud {
namespace {

// A sample runs a candidate several times, and it may be slow.
constexpr int kPlainRunsAllowed = 50;

constexpr int kMostStrikes = 4;

}  // namespace

absl::Duration TimeAllowed(absl::Duration hang_timeout, absl::Duration plain) {
  return hang_timeout + kPlainRunsAllowed * plain;
}

Ruling Judge(const Strike& strike) {
  const bool device_has_slowed = strike.allowed_now > 2 * strike.allowed_then;
  if (strike.earlier > 0 && strike.was_alone && !strike.is_plain && !device_has_slowed)
    return Ruling::kCondemn;
  return strike.earlier + 1 < kMostStrikes ? Ruling::kTryAgain : Ruling::kSetAside;
}

}  // namespace skud
