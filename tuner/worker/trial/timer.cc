#include "tuner/worker/trial/timer.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "runtime/preparation.h"

namespace skud {
namespace {

// Timing rotates through this many times the last-level cache, in at most kMaxSets sets.
constexpr int64_t kCacheMultiple = 4;
constexpr int64_t kMaxSets = 64;
// So many forms of a constant share what memory is spare.
constexpr int64_t kMostForms = 4;

// A sample is a series of launches: enough that its start is forgotten, unless that takes so long
// that an Execute would wait.
constexpr int64_t kLeastLaunches = 8;
constexpr double kSliceSeconds = 4e-3;

}  // namespace

absl::Status Timer::PlanSeries() {
  const Task& task = setup_.task();
  stopwatches_.clear();
  prepared_.clear();
  std::vector<int64_t> starts{0};
  for (const Tensor& tensor : task.call.tensors)
    starts.push_back(starts.back() + RoundUp(tensor.view.storage_bytes(), 256));
  const int64_t set_bytes = starts.back();
  affordable_ = std::max<int64_t>(
      static_cast<int64_t>(kSliceSeconds / std::max(setup_.quickest_seconds(), 1e-6)), 1);
  const int64_t sets = std::min(
      {CeilDiv(kCacheMultiple * task.device.cache_bytes, std::max<int64_t>(task.least_bytes(), 1)),
       task.stays_in_cache() ? 1 : kMaxSets, 1 + setup_.spare_bytes() / set_bytes, affordable_});

  // With nothing to check, as for a copy that measures bandwidth, the other side is never touched.
  side_ = setup_.last_side();
  series_ = {setup_.scratch().PointersOf(side_)};
  SKUD_ASSIGN_OR_RETURN(rotation_, setup_.device().Allocate((sets - 1) * set_bytes));
  for (int64_t set = 1; set < sets; ++set) {
    Pointers pointers;
    for (int slot = 0; slot < std::ssize(task.call.tensors); ++slot) {
      std::byte* const copy = rotation_.get() + (set - 1) * set_bytes + starts[slot];
      const std::byte* const original = setup_.scratch().Storage(side_, slot);
      SKUD_RETURN_IF_ERROR(
          setup_.device().Copy(copy, original, task.call.view(slot).storage_bytes()));
      pointers.push_back(copy + (static_cast<const std::byte*>(series_[0][slot]) - original));
    }
    series_.push_back(std::move(pointers));
  }

  // Too few sets to pass the cache by themselves are driven out of it.
  const int64_t evicting = 2 * task.device.cache_bytes;
  if (task.device.is_gpu() && sets * task.least_bytes() < evicting &&
      evicting <= setup_.spare_bytes() - (sets - 1) * set_bytes) {
    SKUD_ASSIGN_OR_RETURN(eviction_, setup_.device().Allocate(evicting));
    evicting_ = {eviction_.get(), static_cast<size_t>(evicting)};
  }
  const int64_t launches = RoundUp(std::min(kLeastLaunches, affordable_), sets);
  for (int64_t i = sets; i < launches; ++i) series_.push_back(series_[i - sets]);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Pointers>> Timer::LaunchesOf(const Program& program,
                                                        const Binaries& binaries) {
  if (program.preparations.empty()) return series_;
  std::string names;
  int64_t bytes = 1;
  for (const Preparation& preparation : program.preparations) {
    names += preparation.form;
    bytes += preparation.bytes;
  }
  Prepared& prepared = prepared_[names];
  if (!prepared.launches.empty()) return prepared.launches;
  // In a model a weight comes from memory, and the other operands from the op before.
  // On the CPU nothing else drives them out of the cache.
  const DeviceInfo& device = setup_.task().device;
  const int64_t copies =
      std::min({CeilDiv(2 * device.cache_bytes, bytes), device.is_gpu() ? kMaxSets : 4 * kMaxSets,
                1 + setup_.spare_bytes() / kMostForms / bytes, 2 * affordable_});
  std::vector<Pointers> launches(copies, series_[0]);
  for (Pointers& pointers : launches) {
    const Heartbeat::Scope running(setup_.heartbeat(), Activity::kRunningCandidate);
    SKUD_ASSIGN_OR_RETURN(prepared.forms.emplace_back(),
                          PrepareConstants(setup_.device(), program, binaries, pointers));
  }
  return prepared.launches = std::move(launches);
}

absl::StatusOr<TimeSample> Timer::Time(const Candidate& candidate) {
  const auto refused = [](const absl::Status& launch) -> absl::StatusOr<TimeSample> {
    SKUD_ASSIGN_OR_RETURN(std::string refusal, RefusalOf(launch));
    return TimeSample{std::move(refusal)};
  };
  if (series_.empty() || side_ != setup_.last_side()) SKUD_RETURN_IF_ERROR(PlanSeries());
  setup_.scratch().NoteOverwritten(side_);
  if (!stopwatches_.contains(candidate.name()))
    SKUD_RETURN_IF_ERROR(setup_.ReserveWorkspace(candidate.recipe.workspace_bytes));
  if (std::exchange(workspace_, setup_.workspace()) != setup_.workspace()) stopwatches_.clear();
  if (!stopwatches_.contains(candidate.name())) {
    SKUD_ASSIGN_OR_RETURN(const Binaries binaries, setup_.BinariesFor(candidate.recipe));
    absl::StatusOr<std::vector<Pointers>> launches = LaunchesOf(candidate.recipe.program, binaries);
    if (!launches.ok()) return refused(launches.status());
    Series series{*std::move(launches), evicting_};
    for (Pointers& pointers : series.launches) pointers.push_back(setup_.workspace());
    absl::StatusOr<Stopwatch> stopwatch =
        setup_.device().Record(WithoutEarlyRelease(candidate.recipe.program), binaries, series);
    if (!stopwatch.ok()) return refused(stopwatch.status());
    stopwatches_[candidate.name()] = *std::move(stopwatch);
  }
  const Heartbeat::Scope running(setup_.heartbeat(), Activity::kRunningCandidate);
  const absl::StatusOr<double> time_us = stopwatches_[candidate.name()]();
  return time_us.ok() ? TimeSample{.time_us = *time_us} : refused(time_us.status());
}

}  // namespace skud
