#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/compilation.h"
#include "runtime/header.h"
#include "skud/sku.h"

namespace skud {

// NVIDIA's run-time compiler. It needs no GPU. Cheap to copy, and thread-safe.
class Nvrtc {
 public:
  struct Output {
    std::string cubin;
    std::string log;  // With the assembler's report of registers and spills.
  };

  // The newest one whose binaries a driver of this CUDA version can load. NotFound if none is
  // installed.
  static absl::StatusOr<Nvrtc> Load(int driver_version);

  // Such as "NVRTC 13.0".
  const std::string& name() const { return name_; }

  bool Supports(Arch arch) const;

  // The options that shape a binary.
  static std::vector<std::string> Options(Arch arch, Dialect dialect);

  // Internal, with the compiler's log, if the source does not compile.
  absl::StatusOr<Output> Compile(const std::string& source, std::span<const Header> headers,
                                 Arch arch, Dialect dialect = Dialect::kOwn) const;

 private:
  explicit Nvrtc(void* library) : library_(library) {}

  // Every NVRTC function that skud calls returns 0 for success.
  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const;

  void* library_;
  std::string name_;
  std::string folder_;
  bool has_cache_ = false;
};

}  // namespace skud
