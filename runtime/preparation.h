#pragma once

#include <vector>

#include "runtime/device.h"

namespace skud {

// Makes the forms that a program reads, and puts them among its pointers, in place of the operands.
// They last as long as the result does.
absl::StatusOr<std::vector<Memory>> PrepareConstants(Runner& runner, const Program& program,
                                                     const Binaries& binaries, Pointers& pointers);

}  // namespace skud
