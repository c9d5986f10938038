#pragma once

#include <cstddef>

namespace skud::python {

// Workspace for one launch on the CPU. A thread keeps the memory for its next, since fresh pages
// cost more than many kernels do, unless it is very large. Raises MemoryError.
class HostWorkspace {
 public:
  explicit HostWorkspace(size_t bytes);
  HostWorkspace(const HostWorkspace&) = delete;
  HostWorkspace& operator=(const HostWorkspace&) = delete;
  ~HostWorkspace();

  void* memory() const { return memory_; }

 private:
  size_t bytes_;
  void* memory_ = nullptr;
};

}  // namespace skud::python
