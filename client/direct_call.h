#pragma once

#include <chrono>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/base/file.h"

namespace skud {

using ReceiveBytes = absl::FunctionRef<absl::Status(const std::string& message)>;

// One gRPC call with one request, on a socket that has just been connected. It uses neither gRPC's
// library nor any thread, so it works in a forked child. An error from `receive` ends the call.
absl::Status CallDirectly(const Descriptor& socket, const std::string& path,
                          const std::string& request, std::chrono::milliseconds timeout,
                          ReceiveBytes receive);

}  // namespace skud
