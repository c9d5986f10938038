#pragma once

#include <memory>

#include "runtime/device.h"

// This machine's devices, of either kind.

namespace skud {

// Makes no CUDA context, so it takes no GPU memory.
Inventory FindDevices();

// These GPUs, and then the CPU.
Inventory WithTheCpu(Inventory gpus);

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceInfo& info);

}  // namespace skud
