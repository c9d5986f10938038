#pragma once

#include <gtest/gtest.h>

#include <string>

#include "runtime/cpu/discovery.h"

namespace skud::test {

// One way to compile the vector kernels.
struct Build {
  const char* isa;
  const char* compiler = "g++";
  bool is_sanitized = false;

  std::string name() const {
    return std::string(isa) + (compiler[0] == 'g' ? "Gcc" : "Clang") + (is_sanitized ? "Asan" : "");
  }
  friend void PrintTo(const Build& build, std::ostream* out) { *out << build.name(); }
};

// Its tests skip where the CPU cannot run the build.
class BuildTest : public testing::TestWithParam<Build> {
 protected:
  void SetUp() override {
    const Build& build = GetParam();
    const std::optional<HostTarget> target = TargetNamed(build.isa);
    if (!target) GTEST_SKIP() << "this CPU has no " << build.isa;
    // With several threads, whatever this machine has, and a cache so small that it streams.
    cpu_ = WithThreads(DescribeCpu(), 3);
    cpu_.cache_bytes = 4096;
    cpu_.compiler = build.name();
    cpu_.host = *target;
    cpu_.host.compiler = build.compiler;
    // GCC cannot see that a partial vector has no more bytes than a whole one.
    cpu_.host.options.insert(cpu_.host.options.end(),
                             {"-Wall", "-Wextra", "-Werror", "-Wno-array-bounds"});
    if (build.is_sanitized) {
      cpu_.host.options.insert(cpu_.host.options.end(), {"-O1", "-fsanitize=address", "-w"});
    }
  }

  DeviceInfo cpu_;
};

}  // namespace skud::test
