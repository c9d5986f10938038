#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "kernels/compile/binary_cache.h"
#include "kernels/family/catalog.h"
#include "kernels/ops.h"
#include "tuner/worker/trial/checker.h"

namespace skud::test {

// Throws if it is an error.
template <typename T>
T Ok(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// A GPU to lower and enumerate for, which need not exist.
DeviceInfo PretendGpu(Arch arch = Arch::kSm90a);

// The first that this process sees, real or emulated.
std::optional<DeviceInfo> FirstGpu();
bool IsEmulated(const DeviceInfo& device);

Task TaskOf(const std::string& problem, const DeviceInfo& device, bool wide_index = false);

// Runs the task's plain variant and holds it against the reference, then others against that one,
// in this process. The emulation compiles slowly, so unless SKUD_TEST_ALL_VARIANTS is set it tries
// only the default and `others` more, chosen by the problem.
testing::AssertionResult VariantsAreRight(const Task& task, int others = 1);

// The same for these candidates, on this device.
testing::AssertionResult CandidatesAreRight(const Task& task,
                                            const std::vector<Candidate>& candidates,
                                            Device& device);

// What a worker would find of each. `plain` takes the place of the task's plain variant.
absl::StatusOr<std::vector<Verdict>> VerdictsOn(const Task& task, Values values,
                                                const std::vector<Candidate>& candidates,
                                                Device& device, const Recipe* plain = nullptr);

// Every candidate, or at most that many, on long sums and on a row with no variance.
void ExpectAccurate(const DeviceInfo& device, int64_t length, size_t at_most = SIZE_MAX);

// What this process has compiled.
BinaryCache& TestBinaries();

}  // namespace skud::test
