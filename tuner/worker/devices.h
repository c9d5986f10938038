#pragma once

#include "runtime/device.h"

// How a daemon and its workers tell each other of devices.

namespace skud {

namespace worker {
class Device;
}  // namespace worker

void ToProto(const DeviceInfo& info, worker::Device& proto);
DeviceInfo FromProto(const worker::Device& proto);

// As FindDevices, but a worker asks the driver, so this process opens no GPU's device file.
Inventory FindDevicesByWorker();

}  // namespace skud
