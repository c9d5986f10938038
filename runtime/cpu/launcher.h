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

// A launcher that LoadOnHost or JoinOnHost gave, whose slots lie from `first_slot` on among others.
struct HostStage {
  const Launcher* launcher;
  int first_slot;
  // Constants that its last kernel reads, of which each thread's share mostly lies together.
  std::vector<std::span<const std::byte>> weights;
};

// Runs the stages in order, in one parallel region. It does not need them afterwards.
std::unique_ptr<Launcher> JoinOnHost(Team team, std::span<const HostStage> stages);

}  // namespace skud
