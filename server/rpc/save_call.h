#pragma once

#include "server/rpc/plan_calls.h"

namespace skud {

// See service.proto.
absl::Status Save(Node& node, const v1::SaveRequest& request, const Deadline& deadline,
                  const Send<v1::SaveResponse>& send);

}  // namespace skud
