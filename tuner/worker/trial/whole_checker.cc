#include "tuner/worker/trial/whole_checker.h"

#include <set>

#include "core/base/clock.h"
#include "core/base/status.h"
#include "tuner/worker/trial/contention.h"
#include "tuner/worker/trial/whole_reference.h"

namespace skud {
namespace {

// A reference program is a simple loop on one core, so it is taken to be this much slower than a
// plain variant would be.
constexpr double kPlainRunsPerReference = 10;

constexpr int kPoisons = 2;
constexpr int kContendedRuns = 4;

class WholeChecker final : public Checker {
 public:
  explicit WholeChecker(TrialSetup& setup)
      : setup_(setup), reference_(task(), scratch(), setup.device()) {}

  absl::Status Open(const Recipe& reference) {
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup_.BinariesFor(reference));
    const Heartbeat::Scope running(setup_.heartbeat(), Activity::kRunningReference);
    const absl::Time start = SteadyNow();
    SKUD_RETURN_IF_ERROR(reference_.Compute(reference.program, binaries));
    reference_seconds_ = absl::ToDoubleSeconds(SteadyNow() - start);
    return absl::OkStatus();
  }

  double plain_seconds() const override { return reference_seconds_ / kPlainRunsPerReference; }

  // Over two poisons, so that an element that it skips or adds to shows, whatever is right there.
  absl::StatusOr<Verdict> Check(const Candidate& candidate) override {
    const bool is_contended = scratch().values() == Values::kContended && !task().device.is_gpu();
    Verdict verdict;
    std::set<uint64_t> checksums;
    for (int run = 0; run < kPoisons + (is_contended ? kContendedRuns : 0); ++run) {
      const uint8_t poison = run % kPoisons == 0 ? 0xFF : 0x7B;
      scratch().set_poison(poison);
      SKUD_ASSIGN_OR_RETURN(verdict.refusal, Run(candidate.recipe, run));
      if (!verdict.refusal.empty()) return verdict;
      SKUD_ASSIGN_OR_RETURN(const WholeReference::Finding finding, reference_.Judge(poison));
      verdict = {.fault = finding.fault, .error = std::max(verdict.error, finding.error)};
      checksums.insert(finding.checksum);
      if (verdict.fault.empty() && candidate.recipe.guarantee.deterministic && checksums.size() > 1)
        verdict.fault = "two runs differed, and its table does not say deterministic = false";
      if (verdict.fault.empty()) continue;
      if (run >= kPoisons) verdict.fault += ", when threads share its tasks";
      break;
    }
    return verdict;
  }

 private:
  const Task& task() const { return setup_.task(); }
  Scratch& scratch() const { return setup_.scratch(); }

  // The first two runs are launches. Any others take its tasks in the ways that threads might.
  absl::StatusOr<std::string> Run(const Recipe& recipe, int run) {
    if (run < kPoisons)
      return setup_.RunOn(Scratch::kCandidate, recipe, Activity::kRunningCandidate);
    SKUD_RETURN_IF_ERROR(scratch().ResetOutputs(Scratch::kCandidate));
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup_.BinariesFor(recipe));
    const Pointers pointers = scratch().PointersOf(Scratch::kCandidate);
    const Heartbeat::Scope running(setup_.heartbeat(), Activity::kRunningCandidate);
    return RefusalOf(run == kPoisons ? RunBackwards(recipe.program, binaries, pointers)
                                     : RunContended(recipe.program, binaries, pointers,
                                                    scratch().PointersOf(Scratch::kPlain)));
  }

  TrialSetup& setup_;
  WholeReference reference_;
  double reference_seconds_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Checker>> OpenWholeChecker(TrialSetup& setup,
                                                          const Recipe& reference) {
  auto checker = std::make_unique<WholeChecker>(setup);
  SKUD_RETURN_IF_ERROR(checker->Open(reference));
  return checker;
}

}  // namespace skud
