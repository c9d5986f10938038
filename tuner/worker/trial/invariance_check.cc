#include "tuner/worker/trial/invariance_check.h"

#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/problem/number.h"
#include "kernels/op/shapes.h"
#include "runtime/preparation.h"

namespace skud {
namespace {

// Gives the storages of its outputs, one after another.
absl::StatusOr<std::vector<std::string>> RunAlone(TrialSetup& setup, const RowAlone& alone) {
  const Call& call = alone.task.call;
  Device& device = setup.device();
  std::vector<Memory> outputs;
  Pointers pointers;
  for (int slot = 0; slot < alone.task.workspace_slot(); ++slot) {
    if (slot < call.operand_count()) {
      pointers.push_back(setup.scratch().Storage(Scratch::kPlain, slot) +
                         call.view(slot).first_byte());
    } else {
      SKUD_ASSIGN_OR_RETURN(outputs.emplace_back(),
                            device.Allocate(call.view(slot).storage_bytes()));
      pointers.push_back(outputs.back().get());
    }
  }
  SKUD_RETURN_IF_ERROR(setup.ReserveWorkspace(alone.recipe.workspace_bytes));
  pointers.push_back(setup.workspace());
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup.BinariesFor(alone.recipe));
  const Heartbeat::Scope running(setup.heartbeat(), Activity::kSettingUp);
  SKUD_ASSIGN_OR_RETURN(const std::vector<Memory> forms,
                        PrepareConstants(device, alone.recipe.program, binaries, pointers));
  SKUD_RETURN_IF_ERROR(device.Run(alone.recipe.program, binaries, pointers));
  std::vector<std::string> storages;
  for (const Memory& output : outputs) {
    const Operand& view = call.view(call.operand_count() + static_cast<int>(storages.size()));
    SKUD_ASSIGN_OR_RETURN(storages.emplace_back(),
                          device.Download(output.get(), view.storage_bytes()));
  }
  return storages;
}

// NaNs may differ in their signs and payloads.
bool AreAlike(Element element, const char* first, const char* second) {
  ElementBits bits[2] = {};
  std::memcpy(bits[0].data(), first, Bits(element) / 8);
  std::memcpy(bits[1].data(), second, Bits(element) / 8);
  return bits[0] == bits[1] ||
         (std::isnan(Decode(element, bits[0])) && std::isnan(Decode(element, bits[1])));
}

}  // namespace

absl::StatusOr<std::optional<RowAlone>> RowAloneOf(const Task& task, const Catalog& catalog) {
  if (!task.call.is_batch_invariant()) return std::nullopt;
  const std::optional<Problem> problem = task.computation->RowAlone(task.call);
  if (!problem || *problem == task.call.problem) return std::nullopt;
  SKUD_ASSIGN_OR_RETURN(Task alone, MakeTaskLike(task, *problem));
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> first, catalog.Candidates(alone, /*at_most=*/1));
  return RowAlone{std::move(alone), std::move(first[0].recipe)};
}

absl::StatusOr<std::string> FaultInInvariance(TrialSetup& setup, const RowAlone& alone) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> storages, RunAlone(setup, alone));
  int slot = alone.task.call.operand_count();
  for (const std::string& storage : storages) {
    const Operand& part = alone.task.call.view(slot);
    Operand place = setup.task().call.view(slot);
    for (int d = 0; d < place.rank(); ++d) place = LastAlong(place, d, part.shape[d]);
    SKUD_ASSIGN_OR_RETURN(
        const std::string whole,
        setup.device().Download(
            setup.scratch().Storage(Scratch::kCandidate, slot) + place.first_byte(),
            place.storage_bytes() - place.first_byte()));
    for (int64_t i = 0; i < part.elements(); ++i) {
      const int64_t position = place.PositionOf(Unravel(i, part.shape));
      if (!AreAlike(part.element, &storage[part.ByteAt(i)],
                    &whole[place.ByteAt(position) - place.first_byte()]))
        return absl::StrCat("element ", position, " of tensor ", slot,
                            " has other bits when its row is computed alone");
    }
    ++slot;
  }
  return "";
}

}  // namespace skud
