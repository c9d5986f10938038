#include "runtime/device.h"

#include "runtime/cpu_device.h"
#include "runtime/cpu_discovery.h"
#include "runtime/cuda_device.h"
#include "runtime/cuda_discovery.h"

namespace skud {

Inventory FindDevices() {
  Inventory inventory = FindGpus();
  const Inventory cpu = FindCpu();
  inventory.devices.push_back(cpu.devices[0]);
  inventory.warnings.insert(inventory.warnings.end(), cpu.warnings.begin(), cpu.warnings.end());
  return inventory;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceInfo& info) {
  if (info.is_gpu()) return OpenGpu(info.uuid);
  return OpenCpu(info.processors);
}

}  // namespace skud
