#pragma once

#include <vector>

#include "runtime/nvrtc.h"

namespace skud {

// A family's kernel headers, embedded by skud_embed() in cmake/targets.cmake.
struct SourceSet {
  const char*
      fingerprint;  // Of the headers, and of the host code that shapes the family's kernels.
  std::vector<Header> headers;
};

}  // namespace skud
