#include "tuner/worker/trial/undo_check.h"

#include "absl/strings/str_cat.h"
#include "core/base/hash.h"
#include "core/base/status.h"

namespace skud {

absl::StatusOr<std::string> FaultInUndoing(TrialSetup& setup, const Recipe& recipe) {
  constexpr int64_t kMostQuickBytes = 1 << 20;
  Device& device = setup.device();
  for (const Preparation& preparation : recipe.program.preparations) {
    const Operand& view = setup.task().call.view(preparation.operand);
    // Of the variants that share a form, one need be tried on a large constant.
    const bool is_large = preparation.bytes > kMostQuickBytes;
    if (preparation.undo.empty() || (is_large && !setup.undone().insert(preparation.form).second))
      continue;
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup.BinariesFor(recipe));
    const Heartbeat::Scope running(setup.heartbeat(), Activity::kRunningCandidate);
    SKUD_ASSIGN_OR_RETURN(const Memory form, device.Allocate(preparation.bytes));
    const auto run = [&](const std::vector<Step>& steps, void* operand) {
      return device.Run({Preparation::kSlots, steps}, binaries, {operand, form.get()});
    };
    const auto digest_of_form = [&](void* operand, uint8_t poison) -> absl::StatusOr<uint64_t> {
      SKUD_RETURN_IF_ERROR(device.Fill(form.get(), poison, preparation.bytes));
      SKUD_RETURN_IF_ERROR(run(preparation.steps, operand));
      uint64_t digest = 0;
      for (int64_t at = 0; at < preparation.bytes; at += Scratch::kPieceBytes) {
        SKUD_ASSIGN_OR_RETURN(const std::string piece,
                              device.Download(form.get() + at, std::min(Scratch::kPieceBytes,
                                                                        preparation.bytes - at)));
        digest = 31 * digest + Hash64(piece);
      }
      return digest;
    };

    void* const original = setup.scratch().PointersOf(Scratch::kPlain)[preparation.operand];
    SKUD_ASSIGN_OR_RETURN(const uint64_t first, digest_of_form(original, 0xA5));
    SKUD_ASSIGN_OR_RETURN(const Memory restored, device.Allocate(view.storage_bytes()));
    SKUD_RETURN_IF_ERROR(device.Fill(restored.get(), 0xFF, view.storage_bytes()));
    SKUD_RETURN_IF_ERROR(run(preparation.undo, restored.get() + view.first_byte()));
    SKUD_ASSIGN_OR_RETURN(const uint64_t second,
                          digest_of_form(restored.get() + view.first_byte(), 0x5A));
    if (first == second) continue;
    setup.undone().erase(preparation.form);
    return absl::StrCat("it does not restore operand ", preparation.operand, " from its form");
  }
  return "";
}

}  // namespace skud
