#pragma once

#include <memory>

#include "runtime/device.h"

namespace skud::test {

// A CPU on which a stray access faults. Its memory ends where a page ends, or with `fence_before`
// starts where one starts, beside a page that cannot be touched. A kernel gets exactly the scratch
// that it asks for, dirty, and does its tasks in random ranges and in random order.
std::unique_ptr<Device> OpenFencedCpu(bool fence_before);

}  // namespace skud::test
