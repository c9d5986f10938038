#pragma once

#include <string>
#include <vector>

#include "core/plan/device_info.h"
#include "kernels/compile/recipe.h"

namespace skud {

// Makes binaries for one kind of device. Thread-safe.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // With the source and DeviceInfo::compiler, they decide the binary.
  virtual std::vector<std::string> Options(const DeviceInfo& device, Dialect dialect) const = 0;

  // Internal, with the compiler's log, if the source does not compile. Any other error says
  // nothing about the source.
  virtual absl::StatusOr<std::string> Compile(const KernelSource& source,
                                              const DeviceInfo& device) const = 0;
};

const Compiler& CompilerFor(const DeviceInfo& device);

}  // namespace skud
