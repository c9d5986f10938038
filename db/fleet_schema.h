#pragma once

#include "db/postgres.h"

namespace skud {

// Creates the fleet's tables or brings them up to date, all at once or not at all. Any number of
// nodes may call it together, and one that finds them current writes nothing. FailedPrecondition
// if a newer release has changed them past this one's use, or the role cannot make or reach them.
absl::Status PrepareFleetSchema(Postgres& postgres);

}  // namespace skud
