#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "skud/plan.h"
#include "skud/v1/plan.pb.h"

namespace skud {

// What most callers never look at is worked out when it is first asked for.
struct Plan::State {
  static const State& Of(const Plan& plan) { return *plan.state_; }

  v1::Plan message;

  mutable std::once_flag json_once;
  mutable std::string json;
  mutable std::once_flag tensors_once;
  mutable std::vector<TensorInfo> tensors;
};

Plan MakePlan(v1::Plan message);

inline const v1::Plan& MessageOf(const Plan& plan) { return Plan::State::Of(plan).message; }

}  // namespace skud
