#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "core/plan/store.h"
#include "db/row.h"

// Decisions and trials as rows. SQLite has all their columns; the fleet and plan sets have some.

namespace skud {

inline constexpr int64_t kPageRows = 512;

// Column names, with their values.
using Columns = std::vector<std::pair<const char*, SqlValue>>;

Columns ColumnsOf(const Decision& decision);
Columns ColumnsOf(const Trial& trial);

// Those that a row must equal to match.
Columns ColumnsOf(const Filter& filter);

// InvalidArgument if the row holds a name that this release does not know. The decision has no
// trials.
absl::StatusOr<Decision> ReadDecision(const Row& row);
absl::StatusOr<Trial> ReadTrial(const Row& row);

// A row's key, kernels and compiler as a Page's `next`, and back.
std::string PlaceOfRow(const Row& row);
std::array<std::string, 3> SplitPlace(const std::string& place);

}  // namespace skud
