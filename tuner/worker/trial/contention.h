#pragma once

#include "runtime/device.h"

namespace skud {

// Runs a kernel for the CPU as a launch on several threads would, while another launch of it writes
// to `others`. Its races show even on one core. It leaves the whole result at `pointers`.
absl::Status RunContended(const Program& program, const Binaries& binaries,
                          const Pointers& pointers, const Pointers& others);

// The same on this thread, a few tasks at a time from the last to the first.
absl::Status RunBackwards(const Program& program, const Binaries& binaries,
                          const Pointers& pointers);

}  // namespace skud
