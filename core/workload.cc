#include "core/workload.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/problem.h"
#include "core/status.h"

namespace skud {

absl::StatusOr<std::vector<WorkloadLine>> ParseWorkload(absl::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return Invalid("it holds NUL bytes, as UTF-16 does; save it as UTF-8 text");
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  const std::string unix_text = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});

  std::vector<WorkloadLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(unix_text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    SKUD_RETURN_IF_ERROR(InContext(absl::StrCat("line ", number), ParseProblem(line).status()));
    lines.push_back({number, std::string(line)});
  }
  return lines;
}

}  // namespace skud
