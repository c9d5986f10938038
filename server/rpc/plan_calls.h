#pragma once

#include <functional>

#include "server/rpc/node.h"
#include "skud/v1/service.pb.h"

// The calls that ask about problems and their plans, without gRPC. See service.proto.

namespace skud {

// Sends one message of a stream. Its error ends the call.
template <typename Message>
using Send = std::function<absl::Status(const Message&)>;

absl::StatusOr<OnMiss> ReadOnMiss(v1::OnMiss on_miss);

absl::Status GetPlan(Node& node, const v1::PlanRequest& request, const Deadline& deadline,
                     v1::PlanResponse& response);
absl::Status PlanAll(Node& node, const v1::PlanAllRequest& request, const Deadline& deadline,
                     v1::PlanAllResponse& response);
absl::Status Tune(Node& node, const v1::TuneRequest& request, const Deadline& deadline,
                  const Send<v1::TuneResponse>& send);
void DescribeRace(const Decision& decision, v1::ExplainResponse& response);
absl::Status Explain(Node& node, const v1::ProblemRequest& request, const Deadline& deadline,
                     v1::ExplainResponse& response);
absl::Status GetBinary(Node& node, const v1::GetBinaryRequest& request,
                       v1::GetBinaryResponse& response);
absl::Status Describe(Node& node, const v1::ProblemRequest& request,
                      v1::DescribeResponse& response);
absl::Status Variants(Node& node, const v1::ProblemRequest& request,
                      v1::VariantsResponse& response);

}  // namespace skud
