#pragma once

#include "server/rpc/plan_calls.h"
#include "skud/v1/service.pb.h"

// The calls that ask about the daemon itself, without gRPC. See service.proto.

namespace skud {

absl::Status GetStatus(const Node& node, v1::GetStatusResponse& response);
absl::Status ListJobs(const Node& node, const Send<v1::ListJobsResponse>& send);
absl::Status CancelJob(Node& node, const v1::CancelJobRequest& request);
void ToProto(const DeviceInfo& info, v1::ListDevicesResponse::Device& device);
void ListDevices(const Node& node, v1::ListDevicesResponse& response);
void ListOps(const Node& node, v1::ListOpsResponse& response);
void GetWorkload(const Node& node, v1::GetWorkloadResponse& response);

}  // namespace skud
