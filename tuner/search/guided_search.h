#pragma once

#include "tuner/search/contest.h"
#include "tuner/search/search.h"

namespace skud {

// Makes trials of the grid's points, and races the best few. It begins with the default and with
// the best of the nearest search that this node or its peers know of. Each trial is stored as it
// ends, and a search that was interrupted goes on from those.
absl::StatusOr<Decision> SearchGrid(const Task& task, const Space& grid, const SearchParts& parts,
                                    const SearchLimits& limits);

// The trials of the nearest other search of the op on this kind of device: on the same model if
// there is one, and then at the nearest size.
std::vector<Trial> TrialsElsewhere(const Key& key, Store& store, Peers& peers);

// For a grid beside seeds that have raced: searches it for half the budget that is left, and has
// its best join the race.
absl::Status RaceTheBestOfGrid(const Task& task, const Space& grid, const SearchParts& parts,
                               SearchLimits limits, Contest& contest);

}  // namespace skud
