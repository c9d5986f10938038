#include "runtime/devices.h"

#include <algorithm>

#include "runtime/cpu/device.h"
#include "runtime/cpu/discovery.h"
#include "runtime/cpu/limits.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/discovery.h"

namespace skud {

Inventory FindDevices() { return WithTheCpu(FindGpus()); }

Inventory WithTheCpu(Inventory gpus) {
  const Inventory cpu = FindCpu();
  gpus.devices.push_back(cpu.devices[0]);
  gpus.warnings.insert(gpus.warnings.end(), cpu.warnings.begin(), cpu.warnings.end());
  return gpus;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceInfo& info) {
  if (info.is_gpu()) return OpenGpu(info.uuid);
  // A saved file may have been tuned for more threads than there are here.
  return OpenCpu(std::min(info.processors, AffinityThreads()));
}

}  // namespace skud
