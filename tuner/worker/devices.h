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
// Unless they `share_jobs`, a GPU runs only the jobs that were asked of it.
Inventory FindDevicesByWorker(bool share_jobs = true, bool needs_nvrtc = true);

// Whether a worker can load it, and finds the same version.
bool WorkersCanLoad(const CallersLibrary& cublas);

}  // namespace skud
