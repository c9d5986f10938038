#pragma once

#include <string>
#include <vector>

namespace skud {

// The newest lib<name> that a driver of this CUDA version can run. One that the process has
// already, as PyTorch's is, comes first. Then it looks in $SKUD_CUDA_PATH, on the library path, in
// the toolkit, and where pip and conda put CUDA. Null if there is none.
void* OpenToolkitLibrary(const char* name, int driver_version);

// The first of these that is found in the same places.
void* OpenToolkitFile(const std::vector<std::string>& names);

// For a message: where OpenToolkitLibrary has looked, and what to do.
std::string WhereToolkitsAreSought();

}  // namespace skud
