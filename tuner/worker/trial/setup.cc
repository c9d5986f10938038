#include "tuner/worker/trial/setup.h"

#include <algorithm>

#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "runtime/preparation.h"

namespace skud {

absl::Status TrialSetup::Open(Values values, int64_t budget_bytes) {
  SKUD_ASSIGN_OR_RETURN(const int64_t free_bytes, device().FreeBytes());
  const int64_t allowed = std::min(budget_bytes, free_bytes / 2);
  const int64_t needed = Scratch::BytesNeeded(task_);
  if (needed > allowed) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "it needs ", FormatBytes(needed), " of scratch memory, and may have ", FormatBytes(allowed),
        allowed < budget_bytes ? ", half of what is free" : " of the daemon's --scratch"));
  }
  spare_bytes_ = allowed - needed;
  return scratch_.Open(values);
}

absl::StatusOr<Binaries> TrialSetup::BinariesFor(const Recipe& recipe) const {
  std::optional<Binaries> binaries = parts_.binaries.FindAll(recipe.program);
  if (!binaries) return absl::InternalError("a binary was not compiled");
  return *std::move(binaries);
}

absl::Status TrialSetup::ReserveWorkspace(int64_t bytes) {
  if (bytes > workspace_bytes_) {
    SKUD_ASSIGN_OR_RETURN(workspace_, device().Allocate(bytes));
    workspace_bytes_ = bytes;
  }
  return device().Fill(workspace_.get(), 0xFF, bytes);
}

absl::StatusOr<std::string> TrialSetup::RunOn(Scratch::Side side, const Recipe& recipe,
                                              Activity activity) {
  last_side_ = side;
  SKUD_RETURN_IF_ERROR(scratch_.ResetOutputs(side));
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, BinariesFor(recipe));
  Pointers pointers = scratch_.PointersOf(side);
  pointers.push_back(workspace_.get());
  const Heartbeat::Scope running(heartbeat(), activity);
  const absl::StatusOr<std::vector<Memory>> forms =
      PrepareConstants(device(), recipe.program, binaries, pointers);
  if (!forms.ok()) return RefusalOf(forms.status());
  const absl::Time start = SteadyNow();
  const absl::Status launch = device().Run(recipe.program, binaries, pointers);
  if (launch.ok())
    quickest_seconds_ = std::min(quickest_seconds_, absl::ToDoubleSeconds(SteadyNow() - start));
  return RefusalOf(launch);
}

absl::StatusOr<std::string> RefusalOf(const absl::Status& launch) {
  if (absl::IsDataLoss(launch) || absl::IsResourceExhausted(launch)) return launch;
  return std::string(launch.message());
}

}  // namespace skud
