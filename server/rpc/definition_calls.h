#pragma once

#include "server/rpc/node.h"
#include "skud/v1/service.pb.h"

// The calls about users' ops, without gRPC and without the check of who calls. See service.proto.

namespace skud {

absl::Status Define(Node& node, const v1::DefineRequest& request, v1::DefineResponse& response);
absl::Status Undefine(Node& node, const v1::UndefineRequest& request);
absl::Status ListDefinitions(const Node& node, const v1::ListDefinitionsRequest& request,
                             v1::ListDefinitionsResponse& response);

}  // namespace skud
