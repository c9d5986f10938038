#pragma once

#include <vector>

#include "runtime/header.h"

namespace skud {

// A family's kernel headers, embedded by skud_embed() in cmake/targets.cmake.
struct SourceSet {
  const char* fingerprint;  // Of the code that is compiled, without its comments and layout.
  std::vector<Header> headers;
};

}  // namespace skud
