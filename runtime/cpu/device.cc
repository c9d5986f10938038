#include "runtime/cpu/device.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "runtime/cpu/huge_pages.h"
#include "runtime/cpu/launcher.h"

namespace skud {
namespace {

using Clock = std::chrono::steady_clock;

// A sample repeats its launches until it is this long.
constexpr std::chrono::microseconds kLeastSample(200);

// A program of loops that are built into this one.
class Prebuilt final : public Launcher {
 public:
  Prebuilt(const Program& program, Interrupt* interrupt)
      : run_(program.prebuilt), interrupt_(interrupt) {}

  absl::Status Launch(void* const* pointers, void* /*stream*/) const override {
    run_(pointers, interrupt_);
    return absl::OkStatus();
  }

 private:
  decltype(Program::prebuilt) run_;
  Interrupt* interrupt_;
};

absl::StatusOr<double> TimeSeries(const Launcher& launcher, std::span<const Pointers> series) {
  // The threads have gone to sleep since the last sample, which a short launch would feel.
  Clock::time_point start = Clock::now();
  SKUD_RETURN_IF_ERROR(launcher.Launch(series.back().data(), nullptr));
  Clock::duration elapsed = Clock::now() - start;
  size_t launches = 1;
  if (series.size() > 1) {
    start = Clock::now();
    launches = 0;
    do {
      for (const Pointers& pointers : series)
        SKUD_RETURN_IF_ERROR(launcher.Launch(pointers.data(), nullptr));
      launches += series.size();
      elapsed = Clock::now() - start;
    } while (elapsed < kLeastSample);
  }
  return std::chrono::duration<double, std::micro>(elapsed).count() / static_cast<double>(launches);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return AllocateOnHost(bytes); }

  absl::StatusOr<Memory> AllocateLasting(int64_t bytes) override {
    return AllocateInHugePages(bytes);
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    return std::strtoll(ProcField("/proc/meminfo", "MemAvailable").c_str(), nullptr, 10) * 1024;
  }

  absl::Status Upload(std::byte* to, absl::string_view bytes) override {
    return Copy(to, reinterpret_cast<const std::byte*>(bytes.data()), std::ssize(bytes));
  }

  absl::StatusOr<std::string> Download(const std::byte* from, int64_t bytes) override {
    return std::string(reinterpret_cast<const char*>(from), bytes);
  }

  absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    std::copy_n(from, bytes, to);
    return absl::OkStatus();
  }

  absl::Status Fill(std::byte* to, uint8_t value, int64_t bytes) override {
    std::fill_n(to, bytes, std::byte{value});
    return absl::OkStatus();
  }

  absl::Status Run(const Program& program, const Binaries& binaries,
                   const Pointers& pointers) override {
    SKUD_ASSIGN_OR_RETURN(const auto launcher, Load(program, binaries));
    return launcher->Launch(pointers.data(), nullptr);
  }

  absl::Status RunUntil(Interrupt& interrupt, const Program& program, const Binaries& binaries,
                        const Pointers& pointers) override {
    SKUD_ASSIGN_OR_RETURN(const auto launcher, Load(program, binaries, &interrupt));
    return launcher->Launch(pointers.data(), nullptr);
  }

  std::vector<Algorithm> Suggest(const Matmul& /*matmul*/, bool /*mutate*/) override { return {}; }

  absl::StatusOr<Stopwatch> Record(const Program& program, const Binaries& binaries,
                                   const Series& series) override {
    SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<Launcher> launcher, Load(program, binaries));
    return [launcher, sets = series.launches] { return TimeSeries(*launcher, sets); };
  }

 private:
  absl::StatusOr<std::unique_ptr<Launcher>> Load(const Program& program, const Binaries& binaries,
                                                 Interrupt* interrupt = nullptr) const {
    if (program.prebuilt) return std::make_unique<Prebuilt>(program, interrupt);
    return LoadOnHost(Team::Own(threads_), program.steps, program.slots, binaries, interrupt);
  }

  int threads_;
};

}  // namespace

std::unique_ptr<Device> OpenCpu(int threads) { return std::make_unique<CpuDevice>(threads); }

absl::StatusOr<Memory> AllocateOnHost(int64_t bytes) {
  void* memory = nullptr;
  if (bytes > HostMemoryBytes() || posix_memalign(&memory, 256, std::max<int64_t>(bytes, 1)) != 0)
    return absl::ResourceExhaustedError(absl::StrCat("no room for ", FormatBytes(bytes)));
  return Memory(static_cast<std::byte*>(memory), std::free);
}

int64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::string ProcField(const char* path, absl::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (absl::StartsWith(line, name)) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "";
}

}  // namespace skud
