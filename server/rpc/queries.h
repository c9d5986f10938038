#pragma once

#include "server/plan/lookup.h"
#include "skud/v1/service.pb.h"

namespace skud {

// A query for the problem, as that caller means it.
PlanQuery QueryOf(const std::string& problem, const std::string& device, const v1::Caller& caller);

}  // namespace skud
