#pragma once

#include <map>
#include <memory>
#include <string>

#include "kernels/compile/source_set.h"
#include "runtime/compilation.h"
#include "runtime/device.h"

namespace skud {

// The few generated lines that instantiate a kernel, and the headers that they include.
struct KernelSource {
  std::string text;
  const SourceSet* headers = nullptr;
  Dialect dialect = Dialect::kOwn;
  std::shared_ptr<const void> owner;  // Of the headers, unless they are built in.
};

// A variant, applied to one task.
struct Recipe {
  Program program;
  std::map<std::string, KernelSource> sources;  // By the binary's name.
  Backend backend = Backend::kBespoke;
  PrecisionGuarantee guarantee;
  int64_t workspace_bytes = 0;
};

}  // namespace skud
