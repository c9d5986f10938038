#pragma once

#include <string>

#include "core/device_info.h"
#include "core/source_files.h"

namespace skud {

// Of the headers that a definition's sources include from outside it. Each is empty if there are
// none.
struct IncludeDigests {
  std::string own;  // Those that are not the system's, which should be the same on every node.
  std::string all;

  friend bool operator==(const IncludeDigests&, const IncludeDigests&) = default;
};

// As they are now, where the compiler finds them. It runs the preprocessor.
IncludeDigests DigestIncludes(const SourceFiles& files, const HostTarget& target);

}  // namespace skud
