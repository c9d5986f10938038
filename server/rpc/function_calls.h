#pragma once

#include "server/rpc/node.h"
#include "skud/v1/service.pb.h"

// An operator's calls, where the problem is a function's. The daemon cannot run one, so they work
// on what its callers have tuned.

namespace skud {

absl::Status DescribeFunction(Node& node, const v1::ProblemRequest& request,
                              v1::DescribeResponse& response);
absl::Status ExplainFunction(Node& node, const v1::ProblemRequest& request,
                             v1::ExplainResponse& response);
absl::Status PinFunction(Node& node, const v1::PinRequest& request, v1::PinResponse& response);

}  // namespace skud
