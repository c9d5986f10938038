#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/file.h"

namespace skud {

using ReceiveBytes = absl::FunctionRef<absl::Status(const std::string& message)>;

// Gives the next request, or none if the daemon has said its last.
using ReplyWithBytes =
    absl::FunctionRef<absl::StatusOr<std::optional<std::string>>(const std::string& message)>;

// One gRPC call, on a socket that has just been connected. It uses neither gRPC's library nor any
// thread, so it works in a forked child. An error from `reply` ends the call. Unless `has_more`,
// the first request is the only one.
absl::Status CallDirectly(const Descriptor& socket, const std::string& path,
                          const std::string& request, std::chrono::milliseconds timeout,
                          ReplyWithBytes reply, bool has_more);

}  // namespace skud
