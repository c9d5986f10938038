#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/device_info.h"
#include "core/plan/plan.h"
#include "runtime/interrupt.h"

namespace skud {

// Device memory, aligned to 256 bytes. It keeps its device's context alive.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// One pointer for each slot of a program.
using Pointers = std::vector<void*>;

// What a variant does: its steps, or else loops that are built into this program.
struct Program {
  int slots = 0;
  std::vector<Step> steps;
  std::function<void(void* const* pointers, Interrupt* if_any)> prebuilt;
  std::vector<Preparation> preparations;  // A runner leaves these to its caller; see preparation.h.
};

// Launches that are timed back to back.
struct Series {
  std::vector<Pointers> launches;
  // On a GPU, this is overwritten before each sample, which drives the operands out of the L2.
  std::span<std::byte> evicting;
};

// One of cuBLASLt's algorithms for a Matmul.
struct Algorithm {
  std::vector<int> numbers;  // As Matmul::algorithm.
  int64_t workspace_bytes = 0;
  bool tensor_cores = false;
};

// Runs a recorded series of launches, and gives the microseconds that each took on average.
using Stopwatch = std::function<absl::StatusOr<double>()>;

// What Execute needs of a GPU or the CPU. Each call returns when its work is done. DataLoss means
// that the CUDA context is lost, and the process must end. A GPU is for one thread at a time,
// though any may free Memory. The CPU is thread-safe.
class Runner {
 public:
  virtual ~Runner() = default;

  // The contents are undefined. ResourceExhausted if there is no room.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) = 0;
  // The same, for what many launches will read from end to end.
  virtual absl::StatusOr<Memory> AllocateLasting(int64_t bytes) { return Allocate(bytes); }

  virtual absl::Status Upload(std::byte* to, absl::string_view bytes) = 0;
  virtual absl::StatusOr<std::string> Download(const std::byte* from, int64_t bytes) = 0;
  virtual absl::Status Fill(std::byte* to, uint8_t value, int64_t bytes) = 0;

  virtual absl::Status Run(const Program& program, const Binaries& binaries,
                           const Pointers& pointers) = 0;

  // The same, but the CPU leaves the work undone once `interrupt` is raised. A GPU cannot.
  virtual absl::Status RunUntil(Interrupt& /*interrupt*/, const Program& program,
                                const Binaries& binaries, const Pointers& pointers) {
    return Run(program, binaries, pointers);
  }
};

// A device that is open in this process, with what tuning needs besides.
class Device : public Runner {
 public:
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;
  virtual absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes) = 0;

  // cuBLASLt's algorithms for it; see LoadedMatmul::Suggest. The CPU has none.
  virtual std::vector<Algorithm> Suggest(const Matmul& matmul, bool mutate) = 0;

  // The stopwatch must not outlive the device, or the memory that the series points to.
  virtual absl::StatusOr<Stopwatch> Record(const Program& program, const Binaries& binaries,
                                           const Series& series) = 0;
};

struct Inventory {
  std::vector<DeviceInfo> devices;    // The usable GPUs, then the CPU.
  std::vector<std::string> warnings;  // Why any GPU is left out, or the CPU has no compiler.
};

}  // namespace skud
