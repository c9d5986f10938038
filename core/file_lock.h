#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "core/file.h"

namespace skud {

// Claims `resource` for as long as the descriptor lives, or the process does. AlreadyExists if it
// is claimed. The lock is on a separate file, `resource`.lock, because closing any descriptor of a
// database would drop SQLite's own locks on it.
absl::StatusOr<Descriptor> LockExclusively(const std::filesystem::path& resource);

}  // namespace skud
