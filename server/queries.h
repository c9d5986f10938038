#pragma once

#include <functional>

#include "server/node.h"
#include "skud/v1/service.pb.h"

// The calls that ask about plans, decisions and the daemon, without gRPC. See service.proto.

namespace skud {

// Sends one message of a stream. Its error ends the call.
template <typename Message>
using Send = std::function<absl::Status(const Message&)>;

absl::Status Tune(Node& node, const v1::TuneRequest& request, const Patience& patience,
                  const Send<v1::TuneResponse>& send);
absl::Status Explain(Node& node, const v1::ProblemRequest& request, const Patience& patience,
                     v1::ExplainResponse& response);
absl::Status GetBinary(Node& node, const v1::GetBinaryRequest& request,
                       v1::GetBinaryResponse& response);
absl::Status Describe(Node& node, const v1::ProblemRequest& request,
                      v1::DescribeResponse& response);
absl::Status Variants(Node& node, const v1::ProblemRequest& request,
                      v1::VariantsResponse& response);
absl::Status List(Node& node, const v1::ListRequest& request, const Send<v1::ListResponse>& send);
absl::Status Forget(Node& node, const v1::ForgetRequest& request, v1::ForgetResponse& response);
absl::Status GetStatus(Node& node, v1::GetStatusResponse& response);
void ListDevices(const Node& node, v1::ListDevicesResponse& response);
void ListOps(v1::ListOpsResponse& response);

}  // namespace skud
