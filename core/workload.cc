#include "core/workload.h"

#include "absl/strings/ascii.h"
#include "core/problem.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {

absl::StatusOr<std::vector<WorkloadLine>> ParseWorkload(absl::string_view text) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<absl::string_view> all, SplitLines(text));
  std::vector<WorkloadLine> lines;
  int number = 0;
  for (absl::string_view line : all) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    SKUD_RETURN_IF_ERROR(InContext(absl::StrCat("line ", number), ParseProblem(line).status()));
    lines.push_back({number, std::string(line)});
  }
  return lines;
}

}  // namespace skud
