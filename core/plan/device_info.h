#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "skud/sku.h"

namespace skud {

// How kernels are compiled for a CPU.
struct HostTarget {
  std::string compiler;              // The program. Empty if there is none.
  std::vector<std::string> options;  // Those that choose the instruction set.
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_bf16_dot = false;
  bool has_int8_dot = false;       // VNNI, at the width of its vectors.
  bool has_saved_kernels = false;  // A file has brought some, so it can do without a compiler.
};

// A library other than the daemon's own, which a caller will run its plans with.
struct CallersLibrary {
  std::string version;  // Empty if there is none.
  std::string path;

  friend bool operator==(const CallersLibrary&, const CallersLibrary&) = default;
};

// What is known of a device without opening it.
struct DeviceInfo {
  std::string id;     // "cpu" or "cuda:N". N differs between containers.
  std::string uuid;   // "GPU-...", the same everywhere. Empty for the CPU.
  std::string model;  // With its processor count. Devices of one model share decisions.
  Arch arch = Arch::kX86_64;
  int processors = 1;  // SMs, or usable CPU threads.
  int64_t memory_bytes = 0;
  int64_t cache_bytes = 0;      // Of the last level.
  double peak_bytes_per_s = 0;  // From the memory's clock and width; 0 if unknown.
  std::string driver;
  std::string compiler;  // With its version, and for the CPU its target.
  HostTarget host;
  CallersLibrary cublas;
  bool takes_others_jobs = true;  // Those that were asked of another GPU of its model.

  bool is_gpu() const { return arch >= Arch::kSm75; }
  bool has_host_kernels() const { return !host.compiler.empty() || host.has_saved_kernels; }
};

}  // namespace skud
