#include "runtime/cpu/launcher.h"

#include <algorithm>
#include <atomic>
#include <optional>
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

  // Calls use(scratch) on a thread that is ready for the kernel.
  template <typename Use>
  void Prepared(Use use) const {
    const DefaultFloatMode mode;
    if (scratch == nullptr) return use(nullptr);
    const ScratchPool::Lease lease(*scratch);
    use(lease.memory());
  }
};

// One launch's tasks, in a share for each thread. A thread starts on its own share, so that it
// meets the same data from launch to launch, and then helps with the others.
class Shares {
 public:
  Shares(const LoadedKernel& kernel, const void* arguments, int threads, Interrupt* interrupt)
      : kernel_(kernel),
        arguments_(arguments),
        interrupt_(interrupt),
        count_(std::min<int64_t>({threads, kMost, kernel.tasks})) {
    for (int64_t s = 0; s < count_; ++s) shares_[s].next = Start(s);
  }

  static void Work(void* shares, int member) { static_cast<Shares*>(shares)->Drain(member); }

 private:
  static constexpr int64_t kMost = 128;

  struct alignas(64) Share {
    int64_t next;
  };

  int64_t Start(int64_t share) const {
    return kernel_.tasks / count_ * share + std::min(share, kernel_.tasks % count_);
  }

  void Drain(int member) {
    const int64_t most = interrupt_ != nullptr ? 1 : kernel_.tasks;
    kernel_.Prepared([&](void* scratch) {
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t share = (member + i) % count_;
        const int64_t end = Start(share + 1);
        const std::atomic_ref next(shares_[share].next);
        // It takes a part of what is left, so claims are few and the last are small.
        for (int64_t begin = next.load(std::memory_order_relaxed); begin < end;) {
          if (interrupt_ != nullptr && interrupt_->IsRaised()) return;
          const int64_t stop = begin + std::clamp<int64_t>((end - begin) / 3, 1, most);
          if (!next.compare_exchange_weak(begin, stop, std::memory_order_relaxed)) continue;
          kernel_.entry(arguments_, begin, stop, scratch);
          begin = stop;
        }
      }
    });
  }

  const LoadedKernel& kernel_;
  const void* arguments_;
  Interrupt* interrupt_;
  int64_t count_;
  Share shares_[kMost];
};

class HostLauncher final : public Launcher {
 public:
  HostLauncher(Team team, std::vector<LoadedKernel> kernels, Interrupt* interrupt)
      : team_(team), kernels_(std::move(kernels)), interrupt_(interrupt) {}

  absl::Status Launch(void* const* pointers, void* /*stream*/) const override {
    for (const LoadedKernel& kernel : kernels_) {
      const Team team = kernel.tasks > 1 ? team_.Now() : Team();
      alignas(16) std::byte arguments[PackedArguments::kMaxBytes];
      kernel.arguments.Bind(pointers, arguments);
      if (interrupt_ != nullptr && interrupt_->IsRaised()) break;
      if (kernel.tasks == 1 || (team.size() == 1 && interrupt_ == nullptr)) {
        kernel.Prepared([&](void* scratch) { kernel.entry(arguments, 0, kernel.tasks, scratch); });
      } else {
        Shares shares(kernel, arguments, team.size(), interrupt_);
        team.Run(Shares::Work, &shares);
      }
    }
    return absl::OkStatus();
  }

 private:
  Team team_;
  std::vector<LoadedKernel> kernels_;
  Interrupt* interrupt_;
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

}  // namespace skud
