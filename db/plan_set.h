#pragma once

#include <string>
#include <vector>

#include "core/plan/decision.h"
#include "db/json_rows.h"

// Decisions as a text file to keep in git: a header, and then a JSON object a line, in order of
// key. It holds no time or timing, so tuning again changes only the lines whose winners changed.

namespace skud {

inline constexpr int64_t kMaxPlanSetBytes = 256 << 20;

struct PlanSet {
  struct Line {
    int number;  // From 1.
    Decision decision;
  };
  std::vector<Line> lines;
  std::vector<std::string> skipped;  // For each line that is of no use, its number and why.
};

// One line of a set, which ReadForeignDecision reads.
JsonValue ToPlanSetRow(const Decision& decision);

std::string FormatPlanSet(std::span<const Decision> decisions);

// InvalidArgument only if the text is no plan set at all, or one of a newer format.
absl::StatusOr<PlanSet> ParsePlanSet(absl::string_view text);

}  // namespace skud
