#pragma once

#include "proto/decisions.h"
#include "server/rpc/node.h"

// The calls that list and change stored decisions, without gRPC. See service.proto.

namespace skud {

absl::Status List(Node& node, const v1::ListRequest& request, const SendListing& send);
absl::Status Forget(Node& node, const v1::ForgetRequest& request, v1::ForgetResponse& response);
absl::Status Pin(Node& node, const v1::PinRequest& request, const Deadline& deadline,
                 v1::PinResponse& response);
absl::Status Import(Node& node, const v1::ImportRequest& request, v1::ImportResponse& response);

// FailedPrecondition if the pin is the fleet's, and the new one is not.
absl::Status CheckMayReplace(const Node& node, const Decision& pin, bool for_fleet);

}  // namespace skud
