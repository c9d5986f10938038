#include "tests/simd/fenced_cpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/library.h"
#include "runtime/packing.h"

namespace skud::test {
namespace {

class FencedCpu final : public Device {
 public:
  explicit FencedCpu(bool fence_before) : fence_before_(fence_before) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = RoundUp(bytes, page);
    auto* const mapped = static_cast<std::byte*>(
        mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapped == MAP_FAILED || mprotect(mapped + page, usable, PROT_READ | PROT_WRITE) != 0)
      return absl::ResourceExhaustedError("no room");
    return Memory(mapped + page + (fence_before_ ? 0 : usable - bytes),
                  [=](std::byte*) { munmap(mapped, usable + 2 * page); });
  }

  absl::Status Run(const Program& program, const Binaries& binaries,
                   const Pointers& pointers) override {
    if (program.prebuilt) return cpu_->Run(program, binaries, pointers);
    for (const Step& step : program.steps)
      SKUD_RETURN_IF_ERROR(
          RunKernel(std::get<HostKernel>(step), program.slots, binaries, pointers));
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> FreeBytes() override { return cpu_->FreeBytes(); }
  absl::Status Upload(std::byte* to, absl::string_view bytes) override {
    return cpu_->Upload(to, bytes);
  }
  absl::StatusOr<std::string> Download(const std::byte* from, int64_t bytes) override {
    return cpu_->Download(from, bytes);
  }
  absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    return cpu_->Copy(to, from, bytes);
  }
  absl::Status Fill(std::byte* to, uint8_t value, int64_t bytes) override {
    return cpu_->Fill(to, value, bytes);
  }
  std::vector<Algorithm> Suggest(const Matmul& /*matmul*/, bool /*mutate*/) override { return {}; }
  absl::StatusOr<Stopwatch> Record(const Program& program, const Binaries& binaries,
                                   const Series& series) override {
    return cpu_->Record(program, binaries, series);
  }

 private:
  absl::Status RunKernel(const HostKernel& kernel, int slots, const Binaries& binaries,
                         const Pointers& pointers) {
    if (kernel.scratch_bytes > HostKernel::kMaxScratchBytes) return Invalid("too much scratch");
    SKUD_ASSIGN_OR_RETURN(const HostEntry entry, LoadHostEntry(kernel, binaries));
    SKUD_ASSIGN_OR_RETURN(const auto packed, PackedArguments::Pack(kernel.arguments, slots));
    alignas(16) std::byte arguments[PackedArguments::kMaxBytes];
    packed.Bind(pointers.data(), arguments);
    const int64_t scratch_bytes = RoundUp(kernel.scratch_bytes, 64);
    SKUD_ASSIGN_OR_RETURN(const Memory scratch, Allocate(scratch_bytes));
    SKUD_RETURN_IF_ERROR(Fill(scratch.get(), 0xFF, scratch_bytes));

    std::vector<std::pair<int64_t, int64_t>> ranges;
    for (int64_t begin = 0; begin < kernel.tasks; begin = ranges.back().second)
      ranges.emplace_back(begin, begin + 1 + random_() % CeilDiv(kernel.tasks - begin, 2));
    std::ranges::shuffle(ranges, random_);
    for (const auto& [begin, end] : ranges) entry(arguments, begin, end, scratch.get());
    return absl::OkStatus();
  }

  const bool fence_before_;
  const std::unique_ptr<Device> cpu_ = OpenCpu(1);
  std::mt19937_64 random_;
};

}  // namespace

std::unique_ptr<Device> OpenFencedCpu(bool fence_before) {
  return std::make_unique<FencedCpu>(fence_before);
}

}  // namespace skud::test
