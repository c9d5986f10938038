#include "tuner/worker/bench.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/clock.h"
#include "core/status.h"
#include "core/text.h"
#include "kernels/cuda/kernel_builder.h"
#include "kernels/lowering/lower.h"
#include "tuner/worker/appeal.h"
#include "tuner/worker/contention.h"

namespace skud {
namespace {

// Timing rotates through this many times the last-level cache, in at most kMaxSets sets.
constexpr int64_t kCacheMultiple = 4;
constexpr int64_t kMaxSets = 64;

// A sample is a series of launches: enough that its start is forgotten, unless that takes so long
// that an Execute would wait.
constexpr int64_t kLeastLaunches = 8;
constexpr double kSliceSeconds = 4e-3;

// A user's reference is a simple loop on one core, so it is taken to be this much slower than a
// plain variant would be.
constexpr double kPlainRunsPerReference = 10;

constexpr int kPoisons = 2;
constexpr int kContendedRuns = 4;

// The byte of a storage at which the first wrong element lies. It may be in a guard band.
int64_t ByteOf(const Operand& view, const Findings& findings) {
  const int size = Bits(ComparedAs(view.element)) / 8;
  return Scratch::GuardedBytes(view) - findings.from_end * size - Scratch::kGuardBytes;
}

bool FollowsASum(const Task& task, int slot) {
  return task.lowered.chain &&
         std::ranges::any_of(task.lowered.chain->tensors, [&](const auto& tensor) {
           return tensor.follows_a_sum && tensor.access.slot == slot;
         });
}

absl::StatusOr<Binaries> ImagesOf(const Recipe& recipe, BinaryCache& cache) {
  std::optional<Binaries> binaries = cache.FindAll(recipe.program.steps);
  if (!binaries) return absl::InternalError("a binary was not compiled");
  return *std::move(binaries);
}

// What a failure to launch says about the variant: why it was refused, or else nothing.
absl::StatusOr<std::string> RefusalOf(const absl::Status& launch) {
  if (absl::IsDataLoss(launch) || absl::IsResourceExhausted(launch)) return launch;
  return std::string(launch.message());
}

}  // namespace

Bench::Bench(Task task, Candidate plain, Device& device, BinaryCache& binaries, Pulse& pulse)
    : task_(std::move(task)),
      device_(device),
      binaries_(binaries),
      pulse_(pulse),
      plain_(std::move(plain)),
      scratch_(task_, device) {}

Recipe Bench::ComparisonFor(const Task& task) {
  Recipe all;
  for (const Tensor& tensor : task.call.tensors) {
    if (tensor.written && task.call.user == nullptr)
      all.sources.merge(ComparisonRecipe(task, tensor.view.element, kVectorBytes, {}).sources);
  }
  return all;
}

absl::Status Bench::Open(Values values, int64_t budget_bytes) {
  SKUD_ASSIGN_OR_RETURN(const int64_t free_bytes, device_.FreeBytes());
  const int64_t allowed = std::min(budget_bytes, free_bytes / 2);
  const int64_t needed = Scratch::BytesNeeded(task_);
  if (needed > allowed) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "it needs ", FormatBytes(needed), " of scratch memory, and may have ", FormatBytes(allowed),
        allowed < budget_bytes ? ", half of what is free" : " of the daemon's --scratch"));
  }
  spare_bytes_ = allowed - needed;
  SKUD_ASSIGN_OR_RETURN(report_, device_.Allocate(sizeof(Findings)));
  SKUD_RETURN_IF_ERROR(scratch_.Open(values));
  if (task_.call.user != nullptr) return RunUsersReference();
  SKUD_RETURN_IF_ERROR(ReserveWorkspace(plain_.recipe.workspace_bytes));
  SKUD_RETURN_IF_ERROR(RunPlain());
  plain_seconds_ = quickest_seconds_;
  reference_ = std::make_unique<ReferenceSamples>(task_, scratch_, device_);
  SKUD_ASSIGN_OR_RETURN(const std::string fault, reference_->FaultOn(Scratch::kPlain));
  if (fault.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the plain variant disagrees with the reference on ",
                                          ToString(task_.call.problem), ": ", fault));
}

absl::Status Bench::RunUsersReference() {
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, ImagesOf(plain_.recipe, binaries_));
  users_reference_ = std::make_unique<UserReference>(task_, scratch_, device_);
  has_checked_ = true;
  const Pulse::Scope running(pulse_, Activity::kRunningReference);
  const absl::Time start = SteadyNow();
  SKUD_RETURN_IF_ERROR(users_reference_->Compute(plain_.recipe.program, binaries));
  plain_seconds_ = absl::ToDoubleSeconds(SteadyNow() - start) / kPlainRunsPerReference;
  return absl::OkStatus();
}

// The first two runs are launches. Any others take its tasks in the ways that threads might.
absl::StatusOr<std::string> Bench::RunUsers(const Recipe& recipe, int run) {
  if (run < kPoisons) return RunOn(Scratch::kCandidate, recipe, Activity::kRunningCandidate);
  SKUD_RETURN_IF_ERROR(scratch_.ResetOutputs(Scratch::kCandidate));
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, ImagesOf(recipe, binaries_));
  const Pointers pointers = scratch_.PointersOf(Scratch::kCandidate);
  const Pulse::Scope running(pulse_, Activity::kRunningCandidate);
  return RefusalOf(run == kPoisons ? RunBackwards(recipe.program, binaries, pointers)
                                   : RunContended(recipe.program, binaries, pointers,
                                                  scratch_.PointersOf(Scratch::kPlain)));
}

// Over two poisons, so that an element that it skips or adds to shows, whatever is right there.
absl::StatusOr<Verdict> Bench::CheckUsers(const Candidate& candidate) {
  const bool is_contended = scratch_.values() == Values::kContended && !task_.device.is_gpu();
  Verdict verdict;
  std::set<uint64_t> checksums;
  for (int run = 0; run < kPoisons + (is_contended ? kContendedRuns : 0); ++run) {
    const uint8_t poison = run % kPoisons == 0 ? 0xFF : 0x7B;
    scratch_.set_poison(poison);
    SKUD_ASSIGN_OR_RETURN(verdict.refusal, RunUsers(candidate.recipe, run));
    if (!verdict.refusal.empty()) return verdict;
    SKUD_ASSIGN_OR_RETURN(const UserReference::Finding finding, users_reference_->Judge(poison));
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

Tolerance Bench::ToleranceOf(const Candidate& candidate, int slot) const {
  const Element element = task_.call.view(slot).element;
  const bool may_differ = FollowsASum(task_, slot) && !task_.call.problem.contract.bit_stable;
  // As bytes, neighbouring values of fp8 and of the narrowest integers are one apart.
  if (may_differ && Bits(element) == 8 && element != Element::kBool) return {-1, 1};
  if (!task_.lowered.math || ComparedAs(element) != element || !IsFloat(element)) return {-1, 0};
  if (task_.call.problem.contract.bit_stable) return {0, 0};
  const FloatLimits own = LimitsOf(element);
  Tolerance tolerance{2 * static_cast<double>(own.epsilon), 0};
  if (task_.lowered.chain)
    return may_differ ? Tolerance{tolerance.relative, 2 * reference_->median_magnitude(slot)}
                      : Tolerance{0, 0};
  if (task_.call.terms <= 1 && !task_.lowered.gemm) return tolerance;
  // Samples among NaNs say little of the other rows' sums, so then only what is not finite is
  // compared.
  if (scratch_.values() == Values::kSpecial) return {tolerance.relative, 1e30};
  // Both may be off, and in rows that are worse than any sampled.
  Number absolute =
      4 * kMathUlps * LimitsOf(MathElement(element)).epsilon * reference_->largest_magnitude() +
      2 * own.epsilon * own.smallest_normal;
  if (task_.call.aux_element && task_.lowered.gemm)
    absolute += 8 * own.epsilon;  // It may round before the bias.
  if (candidate.recipe.guarantee.math_precision == MathPrecision::kTf32) {
    absolute +=
        64 * LimitsOf(Element::kF16).epsilon * std::sqrt(static_cast<Number>(task_.call.terms));
  }
  return {tolerance.relative, static_cast<double>(absolute)};
}

absl::Status Bench::ReserveWorkspace(int64_t bytes) {
  if (bytes > workspace_bytes_) {
    stopwatches_.clear();
    SKUD_ASSIGN_OR_RETURN(workspace_, device_.Allocate(bytes));
    workspace_bytes_ = bytes;
  }
  return device_.Fill(workspace_.get(), 0xFF, bytes);
}

absl::Status Bench::Run(const Recipe& recipe, const Pointers& pointers) {
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, ImagesOf(recipe, binaries_));
  return device_.Run(recipe.program, binaries, pointers);
}

// Gives its refusal, if any.
absl::StatusOr<std::string> Bench::RunOn(Scratch::Side side, const Recipe& recipe,
                                         Activity activity) {
  SKUD_RETURN_IF_ERROR(scratch_.ResetOutputs(side));
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, ImagesOf(recipe, binaries_));
  Pointers pointers = scratch_.PointersOf(side);
  pointers.push_back(workspace_.get());
  const Pulse::Scope running(pulse_, activity);
  const absl::Time start = SteadyNow();
  const absl::Status launch = device_.Run(recipe.program, binaries, pointers);
  if (launch.ok())
    quickest_seconds_ = std::min(quickest_seconds_, absl::ToDoubleSeconds(SteadyNow() - start));
  return RefusalOf(launch);
}

absl::Status Bench::RunPlain() {
  SKUD_ASSIGN_OR_RETURN(const std::string refusal,
                        RunOn(Scratch::kPlain, plain_.recipe, Activity::kSettingUp));
  if (refusal.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the plain variant does not run: ", refusal));
}

absl::StatusOr<Findings> Bench::Compare(const Candidate& candidate, int slot) {
  const Operand& view = task_.call.view(slot);
  SKUD_RETURN_IF_ERROR(device_.Fill(report_.get(), 0, sizeof(Findings)));
  SKUD_RETURN_IF_ERROR(
      Run(ComparisonRecipe(task_, view.element, Scratch::GuardedBytes(view),
                           ToleranceOf(candidate, slot)),
          {scratch_.Storage(Scratch::kCandidate, slot) - Scratch::kGuardBytes,
           scratch_.Storage(Scratch::kPlain, slot) - Scratch::kGuardBytes, report_.get()}));
  SKUD_ASSIGN_OR_RETURN(const std::string bytes, device_.Download(report_.get(), sizeof(Findings)));
  Findings findings{};
  bytes.copy(reinterpret_cast<char*>(&findings), sizeof(findings));
  return findings;
}

absl::StatusOr<std::string> Bench::Describe(int slot, const Findings& findings) {
  const Operand& view = task_.call.view(slot);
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
                          device_.Download(scratch_.Storage(side, slot) + byte, size));
    ElementBits bits{};
    std::memcpy(bits.data(), bytes.data(), size);
    values[side] = static_cast<double>(Decode(compared, bits));
  }
  return absl::StrFormat("%s %d of tensor %d is %g, not %g",
                         compared == view.element ? "element" : "byte", byte / size, slot,
                         values[Scratch::kCandidate], values[Scratch::kPlain]);
}

absl::StatusOr<Verdict> Bench::Check(const Candidate& candidate) {
  if (users_reference_ != nullptr) return CheckUsers(candidate);
  SKUD_RETURN_IF_ERROR(ReserveWorkspace(candidate.recipe.workspace_bytes));
  if (!std::exchange(has_checked_, true) && !series_.empty()) {  // Timing wrote on the plain side.
    series_.clear();
    stopwatches_.clear();
    SKUD_RETURN_IF_ERROR(RunPlain());
  }
  Verdict verdict;
  uint64_t checksums[2] = {};
  for (const int run : {0, 1}) {
    const bool is_cold = run == 0 && !candidate.family->LibraryOf(task_).empty();
    SKUD_ASSIGN_OR_RETURN(
        verdict.refusal, RunOn(Scratch::kCandidate, candidate.recipe,
                               is_cold ? Activity::kStartingLibrary : Activity::kRunningCandidate));
    if (!verdict.refusal.empty()) return verdict;
    for (int slot = 0; slot < task_.workspace_slot(); ++slot) {
      if (!task_.call.tensors[slot].written) continue;
      SKUD_ASSIGN_OR_RETURN(Findings findings, Compare(candidate, slot));
      checksums[run] += findings.checksum;
      if (findings.from_end != 0 && FollowsASum(task_, slot) &&
          !task_.call.problem.contract.bit_stable) {
        SKUD_ASSIGN_OR_RETURN(
            const bool is_settled,
            Appeal(task_, slot, ToleranceOf(candidate, slot), scratch_, *reference_, device_));
        if (!is_settled)
          return Verdict{"too many of its results differ from the plain variant's to check each"};
        SKUD_ASSIGN_OR_RETURN(findings, Compare(candidate, slot));
      }
      if (findings.from_end == 0) continue;
      verdict.error = std::bit_cast<double>(findings.error_bits);
      SKUD_ASSIGN_OR_RETURN(verdict.fault, Describe(slot, findings));
      if (run == 1) verdict.fault += ", on a second launch";
      SKUD_RETURN_IF_ERROR(scratch_.ResetInputs());
      return verdict;
    }
  }
  if (candidate.recipe.guarantee.deterministic && checksums[0] != checksums[1]) {
    verdict.fault = "it claims to be deterministic, and two runs differed";
  } else if (scratch_.values() == Values::kLevel || task_.lowered.chain) {
    SKUD_ASSIGN_OR_RETURN(verdict.fault, reference_->FaultOn(Scratch::kCandidate));
  }
  SKUD_ASSIGN_OR_RETURN(verdict.error, reference_->ErrorOf(Scratch::kCandidate));
  return verdict;
}

absl::Status Bench::PlanSeries() {
  std::vector<int64_t> starts{0};
  for (const Tensor& tensor : task_.call.tensors)
    starts.push_back(starts.back() + RoundUp(tensor.view.storage_bytes(), 256));
  const int64_t set_bytes = starts.back();
  const auto affordable =
      std::max<int64_t>(static_cast<int64_t>(kSliceSeconds / std::max(quickest_seconds_, 1e-6)), 1);
  const int64_t sets =
      std::min({CeilDiv(kCacheMultiple * task_.device.cache_bytes,
                        std::max<int64_t>(LeastBytes(task_.lowered), 1)),
                task_.stays_in_cache() ? 1 : kMaxSets, 1 + spare_bytes_ / set_bytes, affordable});

  // With nothing to check, as for a copy that measures bandwidth, the other side is never touched.
  const Scratch::Side side = has_checked_ ? Scratch::kCandidate : Scratch::kPlain;
  series_ = {scratch_.PointersOf(side)};
  SKUD_ASSIGN_OR_RETURN(rotation_, device_.Allocate((sets - 1) * set_bytes));
  for (int64_t set = 1; set < sets; ++set) {
    Pointers pointers;
    for (int slot = 0; slot < std::ssize(task_.call.tensors); ++slot) {
      std::byte* const copy = rotation_.get() + (set - 1) * set_bytes + starts[slot];
      const std::byte* const original = scratch_.Storage(side, slot);
      SKUD_RETURN_IF_ERROR(device_.Copy(copy, original, task_.call.view(slot).storage_bytes()));
      pointers.push_back(copy + (static_cast<const std::byte*>(series_[0][slot]) - original));
    }
    series_.push_back(std::move(pointers));
  }

  // Too few sets to pass the cache by themselves are driven out of it.
  const int64_t evicting = 2 * task_.device.cache_bytes;
  if (task_.device.is_gpu() && sets * LeastBytes(task_.lowered) < evicting &&
      evicting <= spare_bytes_ - (sets - 1) * set_bytes) {
    SKUD_ASSIGN_OR_RETURN(eviction_, device_.Allocate(evicting));
    evicting_ = {eviction_.get(), static_cast<size_t>(evicting)};
  }
  const int64_t launches = RoundUp(std::min(kLeastLaunches, affordable), sets);
  for (int64_t i = sets; i < launches; ++i) series_.push_back(series_[i - sets]);
  return absl::OkStatus();
}

absl::StatusOr<Sample> Bench::Time(const Candidate& candidate) {
  const auto refused = [](const absl::Status& launch) -> absl::StatusOr<Sample> {
    SKUD_ASSIGN_OR_RETURN(std::string refusal, RefusalOf(launch));
    return Sample{std::move(refusal)};
  };
  if (series_.empty()) SKUD_RETURN_IF_ERROR(PlanSeries());
  if (!stopwatches_.contains(candidate.name())) {
    SKUD_RETURN_IF_ERROR(ReserveWorkspace(candidate.recipe.workspace_bytes));
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, ImagesOf(candidate.recipe, binaries_));
    Series series{series_, evicting_};
    for (Pointers& pointers : series.launches) pointers.push_back(workspace_.get());
    absl::StatusOr<Stopwatch> stopwatch =
        device_.Record(WithoutEarlyRelease(candidate.recipe.program), binaries, series);
    if (!stopwatch.ok()) return refused(stopwatch.status());
    stopwatches_[candidate.name()] = *std::move(stopwatch);
  }
  const Pulse::Scope running(pulse_, Activity::kRunningCandidate);
  const absl::StatusOr<double> time_us = stopwatches_[candidate.name()]();
  return time_us.ok() ? Sample{.time_us = *time_us} : refused(time_us.status());
}

}  // namespace skud
