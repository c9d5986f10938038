#include "runtime/device.h"

#include "runtime/cpu_device.h"
#include "runtime/cuda_device.h"
#include "runtime/cuda_discovery.h"

namespace skud {

Inventory FindDevices() {
  Inventory inventory = FindGpus();
  inventory.devices.push_back(DescribeCpu());
  return inventory;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceInfo& info) {
  if (info.is_gpu()) return OpenGpu(info.uuid);
  return OpenCpu();
}

}  // namespace skud
