#pragma once

#include "server/node.h"
#include "skud/v1/service.pb.h"

// The calls that ask about the daemon itself, without gRPC. See service.proto.

namespace skud {

absl::Status GetStatus(const Node& node, v1::GetStatusResponse& response);
void ListDevices(const Node& node, v1::ListDevicesResponse& response);
void ListOps(v1::ListOpsResponse& response);
void GetWorkload(const Node& node, v1::GetWorkloadResponse& response);

}  // namespace skud
