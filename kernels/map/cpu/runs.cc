#include "kernels/map/cpu/runs.h"

#include <cstdlib>

#include "core/base/arithmetic.h"

namespace skud {
namespace {

// Whole cache lines of any element, even of half bytes.
constexpr int64_t kUnitSteps = 128;

// A longer row is prefetched along itself.
constexpr int64_t kShortRowBytes = 4096;

}  // namespace

std::string SpellStep(std::optional<int> step) { return step ? absl::StrCat(*step) : "kAnyStep"; }

int64_t BytesAhead(const std::vector<Loop>& loops, int tensor, int64_t element_bytes,
                   int64_t distance) {
  const int64_t step = loops[0].strides[tensor];
  const int64_t row_bytes = loops[0].extent * std::abs(step) * element_bytes;
  if (loops.size() == 1 || row_bytes == 0 || row_bytes > kShortRowBytes)
    return step < 0 ? -distance : distance;
  // The first loop that is long enough for most of its steps to look ahead within it.
  size_t d = 1;
  int64_t step_bytes = row_bytes;
  for (; d + 1 < loops.size() && 4 * CeilDiv(distance, step_bytes) > loops[d].extent; ++d)
    step_bytes *= loops[d].extent;
  return CeilDiv(distance, step_bytes) * loops[d].strides[tensor] * element_bytes;
}

void AppendRuns(Recipe& recipe, HostBuilder& kernel, const Variant& variant,
                const std::vector<Loop>& loops, int64_t step_bytes,
                const std::vector<std::string>& headers, const std::string& body) {
  kernel.Nest("nest", loops, static_cast<int>(loops[0].strides.size()));
  kernel.Index("count", StepsOf(loops));
  kernel.Index("grain", kUnitSteps);
  kernel.Index("streams", variant.Get("s"));
  kernel.AppendTo(recipe, headers, body, CeilDiv(StepsOf(loops), kUnitSteps),
                  kUnitSteps * step_bytes);
}

}  // namespace skud
