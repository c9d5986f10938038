#pragma once

#include "tuner/search/search.h"

namespace skud {

// Races the task's candidates in up to three waves. The likely winners go first. The others follow
// unless memory already limits the leader, and the last resorts only if all else has failed.
absl::StatusOr<Decision> RaceSeeds(const Task& task, const SearchParts& parts,
                                   const SearchLimits& limits);

}  // namespace skud
