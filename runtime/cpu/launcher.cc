#include "runtime/cpu/launcher.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/status.h"
#include "runtime/cpu/library.h"
#include "runtime/cpu/scratch_pool.h"
#include "runtime/packing.h"

namespace skud {
namespace {

// Until the end of the scope this thread rounds to nearest, keeps subnormals and traps nothing,
// whatever its program has set.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!is_default_) Set(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (!is_default_) Set(before_);
  }

 private:
#ifdef __x86_64__
  static constexpr unsigned kDefault = 0x1F80;
  static unsigned Get() { return __builtin_ia32_stmxcsr() & ~0x3FU; }  // Without the flags.
  static void Set(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr unsigned kDefault = 0;
  static unsigned Get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<unsigned>(mode);
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  const unsigned before_ = Get();
  const bool is_default_ = before_ == kDefault;
};

struct LoadedKernel {
  HostEntry entry;
  int64_t tasks;
  ScratchPool* scratch;  // Null if it needs none.
  PackedArguments arguments;
  int first_slot = 0;  // Where its own slots begin among a launch's pointers.
  std::vector<std::span<const std::byte>> weights;
};

// Has a thread that waits for the others fetch its share of the next weights. A token's kernels are
// so short that memory would otherwise be idle for a good part of the time.
class ReadAhead {
 public:
  ReadAhead(std::span<const LoadedKernel> kernels, int member, int threads)
      : next_(kernels.begin()), end_(kernels.end()), member_(member), threads_(threads) {}

  // For a thread that will run that kernel next. False if there is nothing more to fetch.
  bool Step(const LoadedKernel& kernel) {
    constexpr size_t kMostBytes = 128 << 10;
    constexpr size_t kStepBytes = 512;
    for (; next_ != end_ && (&*next_ < &kernel || next_->weights.empty()); ++next_) done_ = 0;
    if (next_ == end_) return false;
    const size_t first_share = next_->weights[0].size() / threads_;
    if (done_ >= std::min(first_share, kMostBytes)) return false;
    // The others keep pace with the first.
    for (const std::span<const std::byte> weights : next_->weights) {
      const size_t share = weights.size() / threads_;
      const size_t stop = std::min((done_ + kStepBytes) * share / first_share, share);
      for (size_t at = done_ * share / first_share; at < stop; at += 64)
        __builtin_prefetch(&weights[member_ % threads_ * share + at], 0, 2);
    }
    done_ += kStepBytes;
    return true;
  }

 private:
  std::span<const LoadedKernel>::iterator next_;
  const std::span<const LoadedKernel>::iterator end_;
  const size_t member_;
  const size_t threads_;
  size_t done_ = 0;
};

// One launch of some kernels, by threads that may come late or never. Each kernel's tasks are in a
// share for each thread. A thread starts on its own share, so that it meets the same data from
// kernel to kernel, and then helps with the others. It goes on when all the kernel's tasks are
// done.
//
// Tasks are numbered through all the kernels, so that no counter is ever set back.
class SharedLaunch {
 public:
  SharedLaunch(std::span<const LoadedKernel> kernels, void* const* pointers, int threads,
               Interrupt* interrupt)
      : kernels_(kernels),
        pointers_(pointers),
        interrupt_(interrupt),
        threads_(std::min(threads, kMostShares)) {
    for (int s = 0; s < threads_; ++s) shares_[s].value = 0;
  }

  static void Work(void* launch, int member) { static_cast<SharedLaunch*>(launch)->Join(member); }

 private:
  static constexpr int kMostShares = 128;

  struct alignas(64) Counter {
    int64_t value;
  };

  bool IsInterrupted() const { return interrupt_ != nullptr && interrupt_->IsRaised(); }
  int64_t done() { return std::atomic_ref(done_.value).load(std::memory_order_acquire); }

  void Join(int member) {
    const DefaultFloatMode mode;
    std::optional<ScratchPool::Lease> lease;
    alignas(16) std::byte arguments[PackedArguments::kMaxBytes];
    ReadAhead ahead(kernels_, member, threads_);
    int64_t first = 0;
    for (const LoadedKernel& kernel : kernels_) {
      if (kernel.scratch != nullptr && !lease) lease.emplace(*kernel.scratch);
      kernel.arguments.Bind(pointers_ + kernel.first_slot, arguments);
      while (done() < first && ahead.Step(kernel)) {
      }
      if (!AwaitDone(first)) return;
      const int64_t count =
          Drain(kernel, first, member, arguments, lease ? lease->memory() : nullptr);
      if (count > 0 && &kernel != &kernels_.back())
        std::atomic_ref(done_.value).fetch_add(count, std::memory_order_release);
      first += kernel.tasks;
    }
  }

  bool AwaitDone(int64_t tasks) {
    constexpr int kSpinsBeforeYielding = 4096;
    for (int spins = 0; done() < tasks; spins = std::min(spins + 1, kSpinsBeforeYielding)) {
      if (IsInterrupted()) return false;
      if (spins == kSpinsBeforeYielding) std::this_thread::yield();
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    return true;
  }

  // Does what tasks it can claim of a kernel whose own are numbered from `first`, and counts them.
  int64_t Drain(const LoadedKernel& kernel, int64_t first, int member, const void* arguments,
                void* scratch) {
    if (threads_ == 1 && interrupt_ == nullptr) {
      kernel.entry(arguments, 0, kernel.tasks, scratch);
      return kernel.tasks;
    }
    const int64_t shares = std::min<int64_t>(threads_, kernel.tasks);
    const auto start = [&](int64_t share) {
      return first + kernel.tasks / shares * share + std::min(share, kernel.tasks % shares);
    };
    const int64_t most = interrupt_ != nullptr ? 1 : kernel.tasks;
    int64_t count = 0;
    for (int64_t i = 0; i < shares; ++i) {
      const int64_t share = (member + i) % shares;
      const int64_t end = start(share + 1);
      const std::atomic_ref next(shares_[share].value);
      // It takes a part of what is left, so claims are few and the last are small.
      for (int64_t seen = next.load(std::memory_order_relaxed); seen < end && !IsInterrupted();) {
        const int64_t begin = std::max(seen, start(share));
        const int64_t stop = begin + std::clamp<int64_t>((end - begin) / 3, 1, most);
        if (!next.compare_exchange_weak(seen, stop, std::memory_order_relaxed)) continue;
        kernel.entry(arguments, begin - first, stop - first, scratch);
        count += stop - begin;
        seen = stop;
      }
    }
    return count;
  }

  const std::span<const LoadedKernel> kernels_;
  void* const* const pointers_;
  Interrupt* const interrupt_;
  const int threads_;
  Counter done_{0};
  Counter shares_[kMostShares];  // The next task of each.
};

class HostLauncher final : public Launcher {
 public:
  HostLauncher(Team team, std::vector<LoadedKernel> kernels, Interrupt* interrupt)
      : team_(team),
        kernels_(std::move(kernels)),
        interrupt_(interrupt),
        is_shared_(
            std::ranges::any_of(kernels_, [](const LoadedKernel& one) { return one.tasks > 1; })) {}

  absl::Status Launch(void* const* pointers, void* /*stream*/) const override {
    const Team team = is_shared_ ? team_.Now() : Team();
    SharedLaunch launch(kernels_, pointers, team.size(), interrupt_);
    if (team.size() == 1) {
      SharedLaunch::Work(&launch, 0);
    } else {
      team.Run(SharedLaunch::Work, &launch);
    }
    return absl::OkStatus();
  }

  const std::vector<LoadedKernel>& kernels() const { return kernels_; }

 private:
  Team team_;
  std::vector<LoadedKernel> kernels_;
  Interrupt* interrupt_;
  bool is_shared_;
};

absl::StatusOr<LoadedKernel> Load(const HostKernel& kernel, int slots, const Binaries& binaries) {
  if (kernel.tasks < 1 || kernel.scratch_bytes > HostKernel::kMaxScratchBytes) {
    return Invalid("a kernel cannot have ", kernel.tasks, " tasks and ", kernel.scratch_bytes,
                   " bytes of scratch");
  }
  LoadedKernel loaded{.tasks = kernel.tasks};
  SKUD_ASSIGN_OR_RETURN(loaded.arguments, PackedArguments::Pack(kernel.arguments, slots));
  SKUD_ASSIGN_OR_RETURN(loaded.entry, LoadHostEntry(kernel, binaries));
  if (kernel.scratch_bytes > 0) {
    SKUD_ASSIGN_OR_RETURN(loaded.scratch, ScratchPool::OfThisProcess());
  }
  return loaded;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> LoadOnHost(Team team, std::span<const Step> steps,
                                                     int slots, const Binaries& binaries,
                                                     Interrupt* interrupt) {
  std::vector<LoadedKernel> kernels;
  for (const Step& step : steps) {
    const auto* kernel = std::get_if<HostKernel>(&step);
    if (kernel == nullptr) return Invalid("the CPU cannot run a step for a GPU");
    SKUD_ASSIGN_OR_RETURN(kernels.emplace_back(), Load(*kernel, slots, binaries));
  }
  return std::make_unique<HostLauncher>(team, std::move(kernels), interrupt);
}

std::unique_ptr<Launcher> JoinOnHost(Team team, std::span<const HostStage> stages) {
  std::vector<LoadedKernel> kernels;
  for (const HostStage& stage : stages) {
    const std::vector<LoadedKernel>& own =
        dynamic_cast<const HostLauncher&>(*stage.launcher).kernels();
    for (const LoadedKernel& kernel : own)
      kernels.emplace_back(kernel).first_slot += stage.first_slot;
    if (!own.empty()) kernels.back().weights = stage.weights;
  }
  return std::make_unique<HostLauncher>(team, std::move(kernels), nullptr);
}

}  // namespace skud
