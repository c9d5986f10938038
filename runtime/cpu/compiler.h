#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/device_info.h"
#include "runtime/compilation.h"
#include "runtime/header.h"

// The system's C++ compiler, which makes the CPU's kernels.

namespace skud {

struct HostCompiler {
  std::string program;
  std::string name;  // Such as "gcc 12.2.0".
};

// $SKUD_CXX, or else g++ or clang++, whichever first compiles a small kernel for `target`.
// NotFound, with what to install, if none does.
absl::StatusOr<HostCompiler> FindHostCompiler(HostTarget target);

std::vector<std::string> HostCompilerOptions(const HostTarget& target, Dialect dialect);

// A shared object. Internal, with the compiler's log, if the source does not compile. Aborted if
// the compiler could not be run.
absl::StatusOr<std::string> CompileForHost(const HostTarget& target, const std::string& source,
                                           std::span<const Header> headers, Dialect dialect);

struct ReadHeader {
  std::string path;
  bool is_system = false;
};

// Those that the preprocessor reads for a user's source, in order, as far as it gets.
std::vector<ReadHeader> FilesReadFor(const HostTarget& target, const std::string& source);

}  // namespace skud
