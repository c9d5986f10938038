#include "runtime/compilation.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace skud {
namespace {

bool IsNoError(const std::string& line) {
  return !absl::StrContains(line, " error: ") && !absl::StrContains(line, ": undefined reference");
}

}  // namespace

std::string ErrorsIn(std::string log, Dialect dialect) {
  constexpr size_t kMaxBytes = 2000;
  // The linker's own error says only that it failed.
  const size_t first = std::min(log.find("error"), log.find("undefined reference"));
  if (first != std::string::npos) log.erase(0, log.rfind('\n', first) + 1);
  if (dialect != Dialect::kOwn) {
    std::vector<std::string> lines = absl::StrSplit(log, '\n');
    lines.erase(std::remove_if(lines.begin() + 1, lines.end(), IsNoError), lines.end());
    log = absl::StrJoin(lines, "\n");
  }
  log.resize(std::min(log.size(), kMaxBytes));
  std::erase_if(log, [](char c) { return !absl::ascii_isascii(c); });
  absl::StripAsciiWhitespace(&log);
  return log;
}

}  // namespace skud
