#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace skud {

inline constexpr char kReleaseHeader[] = "skud-release";

// An empty release is that of the first programs, which stated none.
inline absl::Status CheckSameRelease(absl::string_view client, absl::string_view daemon) {
  if (client == daemon) return absl::OkStatus();
  const auto named = [](absl::string_view release) { return release.empty() ? "0.1" : release; };
  return absl::FailedPreconditionError(absl::StrCat(
      "the client is of skud ", named(client), " and the daemon of skud ", named(daemon),
      "; they must be of one release, so upgrade the older, and restart the daemon if "
      "that is the one"));
}

}  // namespace skud
