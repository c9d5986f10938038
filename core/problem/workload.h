#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace skud {

// Within both, a workload and its lines' labels fit in one request.
inline constexpr int64_t kMaxWorkloadBytes = 2 << 20;
inline constexpr size_t kMaxWorkloadProblems = 1 << 16;

struct WorkloadLine {
  int number;  // From 1.
  std::string problem;
};

// The problems of a workload file: one a line, with `#` starting a comment. InvalidArgument, with
// the line's number, for one that does not parse.
absl::StatusOr<std::vector<WorkloadLine>> ParseWorkload(absl::string_view text);

}  // namespace skud
