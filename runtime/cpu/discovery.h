#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace skud {

// The CPU with no compiler. Its target is the widest that it runs, or that $SKUD_CPU_ISA allows.
DeviceInfo DescribeCpu();

// The same with its compiler, or with a warning that there is none. It runs the compiler.
Inventory FindCpu();

// The target for "avx512", "avx2" or "generic", if this CPU runs it.
std::optional<HostTarget> TargetNamed(absl::string_view isa);

// The CPU as a caller with so many threads sees it. That is another model, with its own keys.
DeviceInfo WithThreads(DeviceInfo cpu, int threads);

// The two parts of a CPU's model. A GPU's is all name, and has 0 threads.
std::string WithoutThreads(const std::string& model);
int ThreadsIn(const std::string& model);

// The device, or the CPU with another count of threads, whose model is `model`.
std::optional<DeviceInfo> AsModel(const DeviceInfo& device, const std::string& model);

// The models of the CPU with each count of threads that a caller may have.
std::vector<std::string> AllModels(const DeviceInfo& own);

// The other models whose pins hold for a caller of this daemon's CPU: the daemon's own, and that of
// its whole affinity mask, which 0.1.0 used even under a cgroup quota.
std::vector<std::string> ModelsOfSameDevice(const DeviceInfo& own, const std::string& model);

}  // namespace skud
