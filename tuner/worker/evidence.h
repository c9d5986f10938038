#pragma once

#include <cstdint>

#include "absl/time/time.h"

// When a fault or a timeout is evidence against a kernel. A wrong result always is. Trouble while
// operands are made, a worker that is killed, stopped or starved, and a hardware error never are,
// so they do not come here.

namespace skud {

// How long one run of a candidate may take, given what the plain variant has just taken.
absl::Duration TimeAllowed(absl::Duration hang_timeout, absl::Duration plain);

// A candidate faulted, or was overdue. The plain variant has since run rightly in a fresh worker.
struct Strike {
  int earlier = 0;         // The candidate's other strikes in this job.
  bool was_alone = false;  // Its worker was fresh, and had run no other candidate.
  bool is_plain = false;   // Then nothing shows that the device is well.
  // For a timeout: the time that it was allowed, and would be allowed now.
  absl::Duration allowed_then;
  absl::Duration allowed_now;
};

enum class Ruling : uint8_t {
  kTryAgain,
  kCondemn,
  kSetAside,  // It takes no further part in this job, and nothing is held against it.
};

Ruling Judge(const Strike& strike);

}  // namespace skud
