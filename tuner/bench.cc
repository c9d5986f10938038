#include "tuner/bench.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/arithmetic.h"
#include "core/status.h"
#include "core/text.h"
#include "kernels/lowering/lower.h"
#include "tuner/reference_check.h"

namespace skud {
namespace {

// Timing rotates through this many times the last-level cache, in at most kMaxSets sets.
constexpr int64_t kCacheMultiple = 4;
constexpr int64_t kMaxSets = 64;

// A sample is a series of launches: enough that its start is forgotten, unless that takes so long
// that an Execute would wait.
constexpr int64_t kLeastLaunches = 8;
constexpr double kSliceSeconds = 4e-3;

// How far a variant may be from the plain one: two ulps of a computed float. Negative demands equal
// bits.
double ToleranceOf(const Task& task) {
  if (!task.lowered.math || !IsFloat(task.call.element)) return -1;
  return task.call.problem.contract.bit_stable
             ? 0
             : 2 * static_cast<double>(LimitsOf(task.call.element).epsilon);
}

absl::StatusOr<Binaries> BinariesOf(const Recipe& recipe, BinaryCache& cache) {
  std::optional<Binaries> binaries = cache.FindAll(recipe.program.steps);
  if (!binaries) return absl::InternalError("a binary was not compiled");
  return *std::move(binaries);
}

}  // namespace

Bench::Bench(Task task, const Catalog& catalog, Device& device, BinaryCache& binaries)
    : task_(std::move(task)),
      device_(device),
      binaries_(binaries),
      plain_(catalog.Plain(task_)),
      scratch_(task_, device) {
  for (int slot = 0; slot < std::ssize(task_.call.tensors); ++slot) {
    if (!task_.call.tensors[slot].written) continue;
    comparisons_[slot] =
        ComparisonRecipe(task_, Scratch::GuardedBytes(task_.call.view(slot)), ToleranceOf(task_));
  }
}

std::vector<const Recipe*> Bench::OwnRecipes() const {
  return {&plain_.recipe, &comparisons_.begin()->second};
}

absl::Status Bench::Open(bool special_values, int64_t budget_bytes) {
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
  SKUD_RETURN_IF_ERROR(scratch_.Open(special_values));
  SKUD_RETURN_IF_ERROR(ReserveWorkspace(plain_.recipe.workspace_bytes));
  SKUD_RETURN_IF_ERROR(RunOn(Scratch::kPlain, plain_.recipe));
  SKUD_RETURN_IF_ERROR(CheckAgainstReference(task_, scratch_, device_));

  // Timed on a second run, since the first also loaded the kernel.
  Pointers pointers = scratch_.PointersOf(Scratch::kCandidate);
  pointers.push_back(workspace_.get());
  SKUD_RETURN_IF_ERROR(scratch_.ResetOutputs(Scratch::kCandidate));
  const absl::Time start = absl::Now();
  SKUD_RETURN_IF_ERROR(Run(plain_.recipe, pointers));
  plain_seconds_ = absl::ToDoubleSeconds(absl::Now() - start);
  return absl::OkStatus();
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
  SKUD_ASSIGN_OR_RETURN(const Binaries binaries, BinariesOf(recipe, binaries_));
  return device_.Run(recipe.program, binaries, pointers);
}

absl::Status Bench::RunOn(Scratch::Side side, const Recipe& recipe) {
  SKUD_RETURN_IF_ERROR(scratch_.ResetOutputs(side));
  Pointers pointers = scratch_.PointersOf(side);
  pointers.push_back(workspace_.get());
  return Run(recipe, pointers);
}

absl::StatusOr<Findings> Bench::Compare(int slot) {
  SKUD_RETURN_IF_ERROR(device_.Fill(report_.get(), 0, sizeof(Findings)));
  SKUD_RETURN_IF_ERROR(
      Run(comparisons_.at(slot),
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
  const int64_t byte =
      Scratch::GuardedBytes(view) - findings.from_end * size - Scratch::kGuardBytes;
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
  SKUD_RETURN_IF_ERROR(ReserveWorkspace(candidate.recipe.workspace_bytes));
  Verdict verdict;
  uint64_t checksums[2] = {};
  for (const int run : {0, 1}) {
    SKUD_RETURN_IF_ERROR(RunOn(Scratch::kCandidate, candidate.recipe));
    for (const auto& [slot, comparison] : comparisons_) {
      SKUD_ASSIGN_OR_RETURN(const Findings findings, Compare(slot));
      verdict.error = std::max(verdict.error, std::bit_cast<double>(findings.error_bits));
      checksums[run] += findings.checksum;
      if (findings.from_end == 0) continue;
      SKUD_ASSIGN_OR_RETURN(verdict.fault, Describe(slot, findings));
      if (run == 1) verdict.fault += ", on a second launch";
      SKUD_RETURN_IF_ERROR(scratch_.ResetInputs());
      return verdict;
    }
  }
  if (candidate.recipe.guarantee.deterministic && checksums[0] != checksums[1]) {
    verdict.fault = "it claims to be deterministic, and two runs differed";
  }
  return verdict;
}

absl::Status Bench::PlanSeries() {
  std::vector<int64_t> starts{0};
  for (const Tensor& tensor : task_.call.tensors)
    starts.push_back(starts.back() + RoundUp(tensor.view.storage_bytes(), 256));
  const int64_t set_bytes = starts.back();
  const auto affordable =
      std::max<int64_t>(static_cast<int64_t>(kSliceSeconds / std::max(plain_seconds_, 1e-6)), 1);
  const int64_t sets = std::min({CeilDiv(kCacheMultiple * task_.device.cache_bytes,
                                         std::max<int64_t>(LeastBytes(task_.lowered), 1)),
                                 kMaxSets, 1 + spare_bytes_ / set_bytes, affordable});

  series_ = {scratch_.PointersOf(Scratch::kCandidate)};
  SKUD_ASSIGN_OR_RETURN(rotation_, device_.Allocate((sets - 1) * set_bytes));
  for (int64_t set = 1; set < sets; ++set) {
    Pointers pointers;
    for (int slot = 0; slot < std::ssize(task_.call.tensors); ++slot) {
      std::byte* const copy = rotation_.get() + (set - 1) * set_bytes + starts[slot];
      const std::byte* const original = scratch_.Storage(Scratch::kCandidate, slot);
      SKUD_RETURN_IF_ERROR(device_.Copy(copy, original, task_.call.view(slot).storage_bytes()));
      pointers.push_back(copy + (static_cast<const std::byte*>(series_[0][slot]) - original));
    }
    series_.push_back(std::move(pointers));
  }
  const int64_t launches = RoundUp(std::min(kLeastLaunches, affordable), sets);
  for (int64_t i = sets; i < launches; ++i) series_.push_back(series_[i - sets]);
  return absl::OkStatus();
}

absl::StatusOr<double> Bench::Time(const Candidate& candidate) {
  if (series_.empty()) SKUD_RETURN_IF_ERROR(PlanSeries());
  if (!stopwatches_.contains(candidate.name())) {
    SKUD_RETURN_IF_ERROR(ReserveWorkspace(candidate.recipe.workspace_bytes));
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, BinariesOf(candidate.recipe, binaries_));
    std::vector<Pointers> series = series_;
    for (Pointers& pointers : series) pointers.push_back(workspace_.get());
    SKUD_ASSIGN_OR_RETURN(Stopwatch stopwatch,
                          device_.Record(candidate.recipe.program, binaries, series));
    stopwatches_[candidate.name()] = std::move(stopwatch);
  }
  return stopwatches_[candidate.name()]();
}

}  // namespace skud
