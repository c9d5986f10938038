#include "core/base/log.h"

#include <cstdio>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"

namespace skud {

void LogLine(absl::string_view level, absl::string_view message) {
  const std::string line = absl::StrFormat(
      "%s %s %s\n", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      level,
      absl::StrReplaceAll(absl::Utf8SafeCHexEscape(message),
                          {{R"(\\)", R"(\\)"}, {R"(\')", "'"}, {R"(\")", "\""}}));
  std::fputs(line.c_str(), stderr);
}

}  // namespace skud
