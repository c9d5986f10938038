#include "runtime/cuda/nvtx.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/cuda/toolkit.h"

namespace skud {
namespace {

struct Nvtx {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

// A profiler names its own library in this setting, and NVTX's passes the calls on to that.
Nvtx LoadNvtx() {
  if (std::getenv("NVTX_INJECTION64_PATH") == nullptr) return {};
  void* const library = OpenToolkitFile({"libnvtx3interop.so.1", "libnvToolsExt.so.1"});
  if (library == nullptr) return {};
  return {reinterpret_cast<decltype(Nvtx::push)>(dlsym(library, "nvtxRangePushA")),
          reinterpret_cast<decltype(Nvtx::pop)>(dlsym(library, "nvtxRangePop"))};
}

const Nvtx& TheNvtx() {
  static const Nvtx nvtx = LoadNvtx();
  return nvtx;
}

}  // namespace

bool NvtxRange::Open(const char* name) {
  const Nvtx& nvtx = TheNvtx();
  if (nvtx.push == nullptr || nvtx.pop == nullptr) return false;
  nvtx.push(name);
  return true;
}

void NvtxRange::Close() { TheNvtx().pop(); }

}  // namespace skud
