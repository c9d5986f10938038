#include "runtime/cpu_device.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/text.h"

namespace skud {
namespace {

#ifdef __aarch64__
constexpr Arch kHostArch = Arch::kAarch64;
#else
constexpr Arch kHostArch = Arch::kX86_64;
#endif

// For hosts that do not tell the size of their cache.
constexpr int64_t kLeastCacheBytes = 4 << 20;

int64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// The value on the first line of a /proc file that begins with `name`.
std::string ProcField(const char* path, absl::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (absl::StartsWith(line, name)) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "";
}

class CpuDevice final : public Device {
 public:
  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    void* memory = nullptr;
    if (bytes > HostMemoryBytes() ||
        posix_memalign(&memory, 256, std::max<int64_t>(bytes, 1)) != 0) {
      return absl::ResourceExhaustedError(absl::StrCat("no room for ", FormatBytes(bytes)));
    }
    return Memory(static_cast<std::byte*>(memory), std::free);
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

  absl::Status Run(const Program& program, const Binaries& /*binaries*/,
                   const Pointers& pointers) override {
    if (program.host) program.host(pointers.data());
    return absl::OkStatus();
  }

  std::vector<Algorithm> Suggest(const Matmul& /*matmul*/, bool /*mutate*/) override { return {}; }

  absl::StatusOr<Stopwatch> Record(const Program& program, const Binaries& /*binaries*/,
                                   std::span<const Pointers> series) override {
    return [host = program.host, sets = std::vector(series.begin(), series.end())] {
      const auto start = std::chrono::steady_clock::now();
      for (const Pointers& pointers : sets) host(pointers.data());
      const std::chrono::duration<double, std::micro> elapsed =
          std::chrono::steady_clock::now() - start;
      return elapsed.count() / static_cast<double>(sets.size());
    };
  }
};

}  // namespace

DeviceInfo DescribeCpu() {
  cpu_set_t usable;
  const int threads = sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
  const std::string name = ProcField("/proc/cpuinfo", "model name");
  return {.id = "cpu",
          .model = absl::StrCat(name.empty() ? Name(kHostArch) : name, " (", threads, " threads)"),
          .arch = kHostArch,
          .processors = threads,
          .memory_bytes = HostMemoryBytes(),
          .cache_bytes = std::max<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), kLeastCacheBytes),
          .driver = "none",
          .compiler = "c++ " __VERSION__};
}

std::unique_ptr<Device> OpenCpu() { return std::make_unique<CpuDevice>(); }

}  // namespace skud
