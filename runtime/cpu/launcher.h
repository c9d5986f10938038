#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/plan/plan.h"
#include "runtime/cpu/team.h"
#include "runtime/interrupt.h"
#include "runtime/launcher.h"

namespace skud {

// Loads the steps into this process and packs their arguments, whose pointers come from `slots`
// slots. Their tasks will be spread over the team. Those that have not begun when `interrupt` is
// raised are left undone.
absl::StatusOr<std::unique_ptr<Launcher>> LoadOnHost(Team team, std::span<const Step> steps,
                                                     int slots, const Binaries& binaries,
                                                     Interrupt* interrupt = nullptr);

}  // namespace skud
