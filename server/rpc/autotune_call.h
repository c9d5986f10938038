#pragma once

#include <functional>

#include "server/rpc/plan_calls.h"

namespace skud {

// The daemon's end of an Autotune stream.
struct AutotuneStream {
  std::function<bool(v1::AutotuneRequest&)> read;  // False once the client has gone.
  Send<v1::AutotuneResponse> send;
  std::function<void()> hang_up;  // For any thread. It makes `read` return.
};

absl::Status Autotune(Node& node, const Deadline& deadline, const AutotuneStream& stream);

}  // namespace skud
