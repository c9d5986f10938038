#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"

namespace skud {

inline std::string ToolkitFolder() {
  const char* home = std::getenv("CUDA_HOME");
  return absl::StrCat(home != nullptr ? home : "/usr/local/cuda", "/lib64/");
}

// The newest lib<name> that a driver of this CUDA version can run: one that the process has
// already, as PyTorch's is, or else one on the library path or in the toolkit. Null if there is
// none.
inline void* OpenToolkitLibrary(const char* name, int driver_version) {
  constexpr int kOldestMajor = 12;
  for (const int loaded_only : {RTLD_NOLOAD, 0}) {
    for (int major = driver_version / 1000; major >= kOldestMajor; --major) {
      for (const std::string& folder : {std::string(), ToolkitFolder()}) {
        if (void* library = dlopen(absl::StrCat(folder, "lib", name, ".so.", major).c_str(),
                                   RTLD_LAZY | loaded_only))
          return library;
      }
    }
  }
  return nullptr;
}

}  // namespace skud
