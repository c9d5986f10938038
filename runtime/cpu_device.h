#pragma once

#include "runtime/device.h"

namespace skud {

DeviceInfo DescribeCpu();
std::unique_ptr<Device> OpenCpu();

}  // namespace skud
