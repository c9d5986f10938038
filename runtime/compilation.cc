#include "runtime/compilation.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace skud {

std::string FromFirstError(std::string log) {
  constexpr size_t kMaxBytes = 2000;
  // The linker's own error says only that it failed.
  const size_t first = std::min(log.find("error"), log.find("undefined reference"));
  if (first != std::string::npos) log.erase(0, log.rfind('\n', first) + 1);
  log.resize(std::min(log.size(), kMaxBytes));
  std::erase_if(log, [](char c) { return !absl::ascii_isascii(c); });
  absl::StripAsciiWhitespace(&log);
  return log;
}

}  // namespace skud
