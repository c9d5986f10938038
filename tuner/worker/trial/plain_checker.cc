#include "tuner/worker/trial/plain_checker.h"

#include <bit>
#include <cstring>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "kernels/common/comparison.h"
#include "tuner/worker/trial/recheck.h"
#include "tuner/worker/trial/reference_samples.h"
#include "tuner/worker/trial/undo_check.h"

namespace skud {
namespace {

// The byte of a storage at which the first wrong element lies. It may be in a guard band.
int64_t ByteOf(const Operand& view, const Findings& findings) {
  const int size = Bits(ComparedAs(view.element)) / 8;
  return Scratch::GuardedBytes(view) - findings.from_end * size - Scratch::kGuardBytes;
}

class PlainChecker final : public Checker {
 public:
  PlainChecker(TrialSetup& setup, const Standard& standard)
      : setup_(setup),
        plain_(standard.recipe),
        alone_(standard.alone),
        reference_(task(), scratch(), setup.device()) {}

  absl::Status Open() {
    SKUD_ASSIGN_OR_RETURN(report_, setup_.device().Allocate(sizeof(Findings)));
    SKUD_RETURN_IF_ERROR(setup_.ReserveWorkspace(plain_.workspace_bytes));
    SKUD_RETURN_IF_ERROR(RunPlain());
    plain_seconds_ = setup_.quickest_seconds();
    SKUD_ASSIGN_OR_RETURN(const std::string fault, reference_.FaultOn(Scratch::kPlain));
    if (fault.empty()) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("the plain variant disagrees with the reference on ",
                                            ToString(task().call.problem), ": ", fault));
  }

  double plain_seconds() const override { return plain_seconds_; }

  absl::StatusOr<Verdict> Check(const Candidate& candidate) override {
    if (scratch().is_overwritten(Scratch::kPlain)) SKUD_RETURN_IF_ERROR(RunPlain());
    SKUD_RETURN_IF_ERROR(setup_.ReserveWorkspace(candidate.recipe.workspace_bytes));
    uint64_t checksums[2] = {};
    for (const int run : {0, 1}) {
      const bool is_cold = run == 0 && candidate.family->calls_library();
      SKUD_ASSIGN_OR_RETURN(
          std::string refusal,
          setup_.RunOn(Scratch::kCandidate, candidate.recipe,
                       is_cold ? Activity::kStartingLibrary : Activity::kRunningCandidate));
      if (!refusal.empty()) return Verdict{std::move(refusal)};
      for (int slot = 0; slot < task().workspace_slot(); ++slot) {
        if (!task().call.tensors[slot].written) continue;
        SKUD_ASSIGN_OR_RETURN(Verdict verdict, CheckOutput(candidate, slot, checksums[run]));
        if (run == 1 && !verdict.fault.empty()) verdict.fault += ", on a second launch";
        if (!verdict.is_right()) return verdict;
      }
    }
    Verdict verdict;
    if (candidate.recipe.guarantee.deterministic && checksums[0] != checksums[1]) {
      verdict.fault = "it claims to be deterministic, and two runs differed";
    } else if (scratch().values() == Values::kLevel || task().precautions().always_asks_reference) {
      SKUD_ASSIGN_OR_RETURN(verdict.fault, reference_.FaultOn(Scratch::kCandidate));
    }
    if (verdict.is_right()) {
      SKUD_ASSIGN_OR_RETURN(verdict.fault, FaultInUndoing(setup_, candidate.recipe));
    }
    // The prebuilt loops have an order of their own, and compete only where there is no other.
    if (verdict.is_right() && alone_ && candidate.offer.listed) {
      SKUD_ASSIGN_OR_RETURN(verdict.fault, FaultInInvariance(setup_, *alone_));
    }
    SKUD_ASSIGN_OR_RETURN(verdict.error, reference_.ErrorOf(Scratch::kCandidate));
    return verdict;
  }

 private:
  const Task& task() const { return setup_.task(); }
  Scratch& scratch() const { return setup_.scratch(); }

  absl::Status RunPlain() {
    SKUD_ASSIGN_OR_RETURN(const std::string refusal,
                          setup_.RunOn(Scratch::kPlain, plain_, Activity::kSettingUp));
    if (refusal.empty()) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("the plain variant does not run: ", refusal));
  }

  absl::StatusOr<Verdict> CheckOutput(const Candidate& candidate, int slot, uint64_t& checksum) {
    const Computation::Comparison comparison{slot, scratch().values(), candidate.recipe.guarantee,
                                             reference_.median_magnitude(slot),
                                             reference_.largest_magnitude()};
    const Tolerance tolerance = task().computation->ToleranceOf(task().call, comparison);
    SKUD_ASSIGN_OR_RETURN(Findings findings, Compare(slot, tolerance));
    checksum += findings.checksum;
    if (findings.from_end == 0) return Verdict();
    if (const auto how = task().computation->RecheckOf(task().call, comparison)) {
      SKUD_ASSIGN_OR_RETURN(const bool is_settled,
                            RecheckDifferences(setup_, reference_, slot, tolerance, *how));
      if (!is_settled)
        return Verdict{"too many of its results differ from the plain variant's to check each"};
      SKUD_ASSIGN_OR_RETURN(findings, Compare(slot, tolerance));
      if (findings.from_end == 0) return Verdict();
    }
    Verdict verdict{.error = std::bit_cast<double>(findings.error_bits)};
    SKUD_ASSIGN_OR_RETURN(verdict.fault, Describe(slot, findings));
    SKUD_RETURN_IF_ERROR(scratch().ResetInputs());
    return verdict;
  }

  absl::StatusOr<Findings> Compare(int slot, Tolerance tolerance) {
    Device& device = setup_.device();
    const Operand& view = task().call.view(slot);
    const Recipe recipe =
        ComparisonRecipe(task(), view.element, Scratch::GuardedBytes(view), tolerance);
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup_.BinariesFor(recipe));
    SKUD_RETURN_IF_ERROR(device.Fill(report_.get(), 0, sizeof(Findings)));
    SKUD_RETURN_IF_ERROR(device.Run(
        recipe.program, binaries,
        {scratch().Storage(Scratch::kCandidate, slot) - Scratch::kGuardBytes,
         scratch().Storage(Scratch::kPlain, slot) - Scratch::kGuardBytes, report_.get()}));
    SKUD_ASSIGN_OR_RETURN(const std::string bytes,
                          device.Download(report_.get(), sizeof(Findings)));
    Findings findings{};
    bytes.copy(reinterpret_cast<char*>(&findings), sizeof(findings));
    return findings;
  }

  absl::StatusOr<std::string> Describe(int slot, const Findings& findings) {
    const Operand& view = task().call.view(slot);
    const Element compared = ComparedAs(view.element);
    const int size = Bits(compared) / 8;
    const int64_t byte = ByteOf(view, findings);
    if (byte < 0 || byte >= view.storage_bytes()) {
      return absl::StrCat("it wrote outside tensor ", slot, ", at byte ", byte, " of ",
                          view.storage_bytes());
    }
    double values[2] = {};
    for (const Scratch::Side side : {Scratch::kPlain, Scratch::kCandidate}) {
      SKUD_ASSIGN_OR_RETURN(const std::string bytes,
                            setup_.device().Download(scratch().Storage(side, slot) + byte, size));
      ElementBits bits{};
      std::memcpy(bits.data(), bytes.data(), size);
      values[side] = static_cast<double>(Decode(compared, bits));
    }
    return absl::StrFormat("%s %d of tensor %d is %g, not %g",
                           compared == view.element ? "element" : "byte", byte / size, slot,
                           values[Scratch::kCandidate], values[Scratch::kPlain]);
  }

  TrialSetup& setup_;
  const Recipe plain_;
  const std::optional<RowAlone> alone_;
  const ReferenceSamples reference_;
  Memory report_;
  double plain_seconds_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Checker>> OpenPlainChecker(TrialSetup& setup,
                                                          const Standard& standard) {
  auto checker = std::make_unique<PlainChecker>(setup, standard);
  SKUD_RETURN_IF_ERROR(checker->Open());
  return checker;
}

}  // namespace skud
