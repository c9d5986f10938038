#include "core/problem/workload.h"

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/problem/problem.h"

namespace skud {

absl::StatusOr<std::vector<WorkloadLine>> ParseWorkload(absl::string_view text) {
  std::vector<WorkloadLine> lines;
  SKUD_RETURN_IF_ERROR(ForEachLine(text, [&](int number, absl::string_view line) {
    if (lines.size() == kMaxWorkloadProblems)
      return Invalid("it has more than the limit of ", kMaxWorkloadProblems, " problems");
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    lines.push_back({number, std::string(line)});
    return InContext(absl::StrCat("line ", number), ParseProblem(line).status());
  }));
  return lines;
}

}  // namespace skud
