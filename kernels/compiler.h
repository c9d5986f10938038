#pragma once

#include <map>
#include <span>
#include <string>

#include "kernels/binary_cache.h"
#include "kernels/family.h"

namespace skud {

// Compiles the recipes' binaries that `cache` lacks into it, in parallel, and returns the failures
// by binary.
std::map<std::string, absl::Status> CompileMissing(std::span<const Recipe* const> recipes,
                                                   Arch arch, BinaryCache& cache);

}  // namespace skud
