#include "tuner/worker/budget.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "tuner/worker/trial/scratch.h"

namespace skud {
namespace {

// The plain variant runs, and the default is checked and timed, on the task and on a ragged one.
constexpr int kLeastLaunches = 8;

// The reference works out an element term by term, on one core, for each of those two tasks.
constexpr absl::Duration kReferenceTerm = absl::Nanoseconds(2 * 10);

}  // namespace

int64_t BytesForTuning(const TunerOptions& options) { return options.scratch_bytes / 4 * 3; }

int64_t BytesForSmallJobs(const TunerOptions& options) {
  return std::max<int64_t>(options.scratch_bytes / 4, 16 << 20);
}

// The scratch operands, the reference's copies, the threads' stacks, and a compiler or a driver.
int64_t MemoryCapFor(const TunerOptions& options, const DeviceInfo& device) {
  constexpr int64_t kStackBytes = 8 << 20;
  return 2 * options.scratch_bytes + device.processors * kStackBytes +
         (int64_t{device.is_gpu() ? 4 : 1} << 30);
}

absl::Status CheckAffordable(const Task& task, const TunerOptions& options) {
  if (const int64_t bytes = Scratch::BytesNeeded(task); bytes > BytesForTuning(options)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs ", FormatBytes(bytes), " of scratch memory, and may have ",
                     FormatBytes(BytesForTuning(options)), " of the daemon's --scratch"));
  }
  const absl::Duration least = kLeastLaunches * LeastTimeOf(task.work()) / task.device.processors +
                               kReferenceTerm * task.call.terms;
  if (least <= options.budget) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("it would take over ", FormatTime(absl::ToDoubleMicroseconds(least)),
                   ", and the daemon's --tuning-budget is ", absl::FormatDuration(options.budget)));
}

}  // namespace skud
