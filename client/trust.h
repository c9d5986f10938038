#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/base/file.h"

namespace skud {

// A socket that is connected to the daemon at `address`, which is a Unix socket.
absl::StatusOr<Descriptor> ConnectTo(const std::string& address);

// The same, if that is a Unix socket and the kernel
// says that its owner is this process's user, root or `trusted_user`. Otherwise PermissionDenied.
// An empty `trusted_user` means $SKUD_TRUSTED_USER.
absl::StatusOr<Descriptor> ConnectIfTrusted(const std::string& address, std::string trusted_user);

}  // namespace skud
