#include "tests/support/definitions.h"

#include "absl/strings/str_replace.h"

namespace skud::test {
namespace {

constexpr char kToml[] = R"toml(name = "twice"
operands = ["f32[N]"]
outputs = ["f32[N]"]
reference = "reference.cc"
[cpu]
source = "twice.cc"
parameters = { MODE = [0, 1], RUN = [16] }
tasks = "ceil(N / RUN)"
[cuda]
source = "twice.cu"
parameters = { BX = [4, 2], BZ = [2] }
block = ["BX", 1, "BZ"]
grid = [2, "ceil(N / (BX * BZ * 6))", 3]
)toml";

constexpr char kReference[] = R"(extern "C" void reference(const float* x, float* y, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] + x[i];
}
)";

constexpr char kCpu[] = R"(#include <stdlib.h>
#include "factor.h"
extern "C" void twice(const float* x, float* y, long n, long begin, long end) {
  for (long i = begin * RUN; i < end * RUN && i < n; ++i) y[i] = kFactor * x[i];
  // Mischief.
}
)";

constexpr char kCuda[] = R"(#include "factor.h"
extern "C" __global__ void twice(const float* x, float* y, int64_t n) {
  const int64_t block = (blockIdx.y * gridDim.z + blockIdx.z) * gridDim.x + blockIdx.x;
  const int64_t i = (block * blockDim.z + threadIdx.z) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = kFactor * x[i];
}
)";

}  // namespace

std::string WriteTwice(const TempFolder& folder, const Edits& edits) {
  folder.Write("reference.cc", absl::StrReplaceAll(kReference, edits));
  folder.Write("twice.cc", absl::StrReplaceAll(kCpu, edits));
  folder.Write("twice.cu", absl::StrReplaceAll(kCuda, edits));
  folder.Write("factor.h",
               absl::StrReplaceAll("#pragma once\nconstexpr float kFactor = 2;\n", edits));
  return folder.Write("twice.toml", absl::StrReplaceAll(kToml, edits));
}

std::string ExampleDefinition(const std::string& name) {
  // A bundle has them beside its programs.
  const std::string bundled = Sibling("../share/kernels/" + name + ".toml");
  return std::filesystem::exists(bundled) ? bundled
                                          : SKUD_SOURCES "/examples/kernels/" + name + ".toml";
}

}  // namespace skud::test
