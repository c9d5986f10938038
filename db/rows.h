#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/decision.h"
#include "db/sqlite.h"

// Decisions and trials as rows of the tables in schema.cc.

namespace skud {

// Column names, with their values.
using Columns = std::vector<std::pair<const char*, SqlValue>>;

Columns ColumnsOf(const Decision& decision);
Columns ColumnsOf(const Trial& trial);

// InvalidArgument if the row holds a name that this release does not know. The decision has no
// trials.
absl::StatusOr<Decision> ReadDecision(const SqlRow& row);
absl::StatusOr<Trial> ReadTrial(const SqlRow& row);

}  // namespace skud
