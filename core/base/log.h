#pragma once

#include "absl/strings/str_cat.h"

namespace skud {

// Writes one line to standard error. Control characters are escaped, so no text can forge a line.
void LogLine(absl::string_view level, absl::string_view message);

template <typename... Pieces>
void LogInfo(const Pieces&... pieces) {
  LogLine("info", absl::StrCat(pieces...));
}

template <typename... Pieces>
void LogWarning(const Pieces&... pieces) {
  LogLine("warning", absl::StrCat(pieces...));
}

}  // namespace skud
