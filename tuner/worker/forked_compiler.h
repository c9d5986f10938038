#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "core/base/file.h"
#include "kernels/compile/compiler.h"

namespace skud {

// A GPU's compiler, in several child processes, since NVRTC has a lock that makes threads take
// turns. It must be made before the process has a second thread or has started the driver. The
// process ends if a child does.
class ForkedCompiler final : public Compiler {
 public:
  // All that it compiles is for this device.
  ForkedCompiler(const DeviceInfo& device, int processes);

  std::vector<std::string> Options(const DeviceInfo& device, Dialect dialect) const override;
  absl::StatusOr<std::string> Compile(const KernelSource& source,
                                      const DeviceInfo& device) const override;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable freed_;
  mutable std::vector<Descriptor>
      idle_;  // The last has compiled most lately, so it is the warmest.
  bool has_children_ = false;
};

}  // namespace skud
