#pragma once

#include <string>
#include <vector>

#include "server/rpc/plan_calls.h"

namespace skud {

// Between them, these reach every family of either kind of device.
std::vector<std::string> SelfTestProblems();

// The candidates that a self-test tries: the likeliest of each family that has any.
std::vector<Candidate> OneOfEachFamily(std::vector<Candidate> candidates);

// With a worker and binaries of its own, so it leaves nothing behind. See service.proto.
absl::Status SelfTest(Node& node, const v1::SelfTestRequest& request, const Deadline& deadline,
                      const Send<v1::SelfTestResponse>& send);

}  // namespace skud
