#include "tuner/worker/trial/contention.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "runtime/cpu/library.h"
#include "runtime/packing.h"

namespace skud {
namespace {

constexpr int64_t kThreads = 3;
constexpr int64_t kMostPieces = 64;
constexpr std::chrono::microseconds kGlance(300);

// One launch of a program that has one step, and needs no scratch.
struct Bound {
  static absl::StatusOr<Bound> Of(const Program& program, const Binaries& binaries,
                                  const Pointers& pointers) {
    const auto& kernel = std::get<HostKernel>(program.steps.front());
    SKUD_ASSIGN_OR_RETURN(const HostEntry entry, LoadHostEntry(kernel, binaries));
    SKUD_ASSIGN_OR_RETURN(const PackedArguments packed,
                          PackedArguments::Pack(kernel.arguments, program.slots));
    Bound bound{entry, kernel.tasks, std::vector<std::byte>(packed.size_bytes())};
    packed.Bind(pointers.data(), bound.arguments.data());
    return bound;
  }

  // Every `stride`-th piece of its tasks, down from the last but `skipped`.
  void Run(int64_t skipped, int64_t stride) const {
    const int64_t length = CeilDiv(tasks, kMostPieces);
    for (int64_t piece = CeilDiv(tasks, length) - 1 - skipped; piece >= 0; piece -= stride)
      entry(arguments.data(), piece * length, std::min((piece + 1) * length, tasks), nullptr);
  }

  HostEntry entry;
  int64_t tasks;
  std::vector<std::byte> arguments;
};

}  // namespace

// Each thread repeats its tasks until all have begun. So on one core, each has by then been
// interrupted in the middle of one, which it finishes after the others have run.
absl::Status RunContended(const Program& program, const Binaries& binaries,
                          const Pointers& pointers, const Pointers& others) try {
  SKUD_ASSIGN_OR_RETURN(const Bound own, Bound::Of(program, binaries, pointers));
  SKUD_ASSIGN_OR_RETURN(const Bound other, Bound::Of(program, binaries, others));
  std::atomic<int64_t> begun = 0;
  std::stop_source stop;
  const auto repeat = [&](const std::stop_token& own_stop, const Bound* launch, int64_t skipped,
                          int64_t stride) {
    ++begun;
    do {
      launch->Run(skipped, stride);
    } while (!stop.stop_requested() && !own_stop.stop_requested());
  };
  std::vector<std::jthread> threads;
  const int64_t sharing = std::min(kThreads, own.tasks);
  threads.reserve(sharing + 1);
  for (int64_t t = 0; t < sharing; ++t) threads.emplace_back(repeat, &own, t, sharing);
  threads.emplace_back(repeat, &other, 0, 1);
  while (begun <= sharing) std::this_thread::sleep_for(kGlance);
  std::this_thread::sleep_for(kGlance);
  stop.request_stop();
  return absl::OkStatus();
} catch (const std::system_error& error) {
  return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
}

absl::Status RunBackwards(const Program& program, const Binaries& binaries,
                          const Pointers& pointers) {
  SKUD_ASSIGN_OR_RETURN(const Bound own, Bound::Of(program, binaries, pointers));
  own.Run(0, 1);
  return absl::OkStatus();
}

}  // namespace skud
