#include "tuner/worker/trial/recheck.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/base/status.h"

namespace skud {
namespace {

// The elements that the reference may work out, with all of each row that it folds.
constexpr int64_t kMostWork = 1 << 21;

template <typename T>
bool DiffersAs(const char* got, const char* want, Tolerance tolerance) {
  T pair[2];
  std::memcpy(&pair[0], got, sizeof(T));
  std::memcpy(&pair[1], want, sizeof(T));
  Findings findings{};
  portable::Compare(pair[0], pair[1], 1, tolerance, findings);
  return findings.from_end != 0;
}

bool Differs(Element element, const char* got, const char* want, Tolerance tolerance) {
  switch (ComparedAs(element)) {
    case Element::kF16:
      return DiffersAs<portable::F16>(got, want, tolerance);
    case Element::kBf16:
      return DiffersAs<portable::Bf16>(got, want, tolerance);
    case Element::kF32:
      return DiffersAs<float>(got, want, tolerance);
    case Element::kF64:
      return DiffersAs<double>(got, want, tolerance);
    default:
      return Bits(element) == 8 ? DiffersAs<portable::U8>(got, want, tolerance)
                                : std::memcmp(got, want, Bits(element) / 8) != 0;
  }
}

}  // namespace

absl::StatusOr<bool> RecheckDifferences(TrialSetup& setup, const ReferenceSamples& reference,
                                        int slot, Tolerance tolerance, Computation::Recheck how) {
  const Call& call = setup.task().call;
  const Scratch& scratch = setup.scratch();
  Device& device = setup.device();
  const Operand& view = call.view(slot);
  const int64_t size = Bits(view.element) / 8;
  std::set<ElementBits> allowed;
  std::set<Dims> rows;
  int64_t work = 0;
  std::byte* const storage = scratch.Storage(Scratch::kCandidate, slot);
  for (int64_t start = 0; start < view.storage_bytes(); start += Scratch::kPieceBytes) {
    const int64_t bytes = std::min(Scratch::kPieceBytes, view.storage_bytes() - start);
    SKUD_ASSIGN_OR_RETURN(std::string got, device.Download(storage + start, bytes));
    SKUD_ASSIGN_OR_RETURN(const std::string want,
                          device.Download(scratch.Storage(Scratch::kPlain, slot) + start, bytes));
    bool is_right = true;
    for (int64_t byte = 0; byte < bytes && is_right; byte += size) {
      if (!Differs(view.element, &got[byte], &want[byte], tolerance)) continue;
      ElementBits bits{};
      std::memcpy(bits.data(), &got[byte], size);
      if (!allowed.contains(bits)) {
        Dims at = Unravel((start + byte) / size, view.shape);
        is_right = reference.Allows(slot, at, bits);
        if (!at.empty() && how.row_dim) at[*how.row_dim] = 0;
        work += 1 + (rows.insert(std::move(at)).second ? call.terms : 0);
        if (is_right && work > std::max(kMostWork, 4 * call.terms)) return false;
        if (how.is_uniform) allowed.insert(bits);
      }
      if (is_right) std::memcpy(&got[byte], &want[byte], size);
    }
    SKUD_RETURN_IF_ERROR(device.Upload(storage + start, got));
    if (!is_right) break;
  }
  return true;
}

}  // namespace skud
