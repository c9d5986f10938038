#pragma once

#include <string>

#include "tuner/worker/trial/setup.h"

namespace skud {

// Undoes each of a recipe's preparations, and prepares the result again. A client throws a
// constant's values away on the strength of this. Gives the fault, if the two forms differ.
absl::StatusOr<std::string> FaultInUndoing(TrialSetup& setup, const Recipe& recipe);

}  // namespace skud
