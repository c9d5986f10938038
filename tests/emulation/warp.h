#pragma once

#include <array>

#include "tests/emulation/shim.h"

namespace skud::emulation {

using Warp = std::array<EmulatedLane*, 32>;

// Does an instruction that all a warp's lanes make together. tests/emulation/cute_test.cc holds
// its layouts against NVIDIA's.
void RunOnWarp(EmulatedInstruction instruction, const Warp& warp);

}  // namespace skud::emulation
