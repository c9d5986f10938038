#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace skud {

// Where the daemon listens: `stated` unless it is empty, else $SKUD_ADDRESS, else a socket in a
// folder of this user's alone, which is created. Each state folder has a socket of its own there.
// InvalidArgument for a malformed address.
absl::StatusOr<std::string> ResolveAddress(absl::string_view stated);

// The path of a `unix:` address.
std::optional<std::filesystem::path> SocketPath(absl::string_view address);

}  // namespace skud
