#include "tuner/search/search.h"

#include "tuner/search/guided_search.h"
#include "tuner/search/seed_race.h"

namespace skud {

absl::StatusOr<Decision> Search(const Task& task, const SearchParts& parts,
                                const SearchLimits& limits) {
  const std::optional<Space> grid = parts.catalog.GridOf(task);
  return grid && !parts.catalog.HasSeeds(task) ? SearchGrid(task, *grid, parts, limits)
                                               : RaceSeeds(task, parts, limits);
}

}  // namespace skud
