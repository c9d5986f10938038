#pragma once

#include "server/rpc/node.h"
#include "skud/v1/service.pb.h"

namespace skud {

// The Execute call. No operation runs, and no tuning is queued, unless all of them are sound.
absl::Status Execute(Node& node, const v1::ExecuteRequest& request, const Deadline& deadline,
                     v1::ExecuteResponse& response);

}  // namespace skud
