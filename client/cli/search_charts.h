#pragma once

#include <string>

#include "skud/v1/service.pb.h"

namespace skud {

// HTML that draws how a race's best time fell from trial to trial, and how much each parameter of
// the winner's family mattered. It is empty if too few were timed.
std::string SearchCharts(const v1::Plan& plan, const v1::Race& race);

}  // namespace skud
