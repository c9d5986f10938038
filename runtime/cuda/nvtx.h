#pragma once

namespace skud {

// A range on this thread's timeline in NVIDIA's profilers, for the length of a scope. It does
// nothing unless one of those has started the process, and NVTX's library is installed.
class NvtxRange {
 public:
  // Null is no range.
  explicit NvtxRange(const char* name) : is_open_(name != nullptr && Open(name)) {}
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() {
    if (is_open_) Close();
  }

 private:
  static bool Open(const char* name);
  static void Close();

  bool is_open_;
};

}  // namespace skud
