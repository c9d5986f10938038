#pragma once

#include "tests/emulation/shim.h"

namespace skud::emulation {

inline unsigned CountOf(EmulatedIndex extents) { return extents.x * extents.y * extents.z; }

// Runs a kernel's clusters, or else its blocks, one after another, and their threads as fibers that
// change at barriers and at their warp's instructions. Shared memory starts poisoned, and the
// threads' order alternates, so that a missing barrier shows. False if a thread trapped, or a
// barrier was not reached by all. Not thread-safe.
bool RunGrid(const EmulatedKernel& kernel, void** parameters, EmulatedIndex grid,
             EmulatedIndex block, unsigned shared_bytes);

}  // namespace skud::emulation
