#pragma once

#include <vector>

#include "tuner/search.h"

namespace skud {

// The trials of a user's kernel, in the order in which they were made. It begins with the default
// and with the best of the nearest search that this node or its peers know of. Each trial is stored
// as it ends, and a search that was interrupted goes on from those.
absl::StatusOr<std::vector<Trial>> SearchUsersKernel(const Task& task, const SearchParts& parts,
                                                     const SearchLimits& limits);

}  // namespace skud
