#include "kernels/compile/compile_queue.h"
#include "runtime/cpu/discovery.h"
#include "runtime/devices.h"
#include "tests/support/kernel_checks.h"
#include "tuner/worker/trial/reference_samples.h"

namespace skud::test {
namespace {

class LargeTensors : public testing::TestWithParam<const char*> {
 protected:
  // Holds the default variant itself against the reference, which takes a third less memory.
  static void ExpectRightOn(const DeviceInfo& info) {
    const Task task = TaskOf(GetParam(), info);
    ASSERT_TRUE(task.wide_index);
    const std::unique_ptr<Device> device = Ok(OpenDevice(info));
    const Recipe recipe = Ok(Catalog().Candidates(task)).front().recipe;
    BinaryCache cache("");
    ASSERT_TRUE(CompileMissing(std::vector{&recipe}, info, cache).empty());
    Scratch scratch(task, *device);
    ASSERT_EQ(scratch.Open(Values::kRandom), absl::OkStatus());
    ASSERT_EQ(scratch.ResetOutputs(Scratch::kPlain), absl::OkStatus());
    const Binaries binaries = cache.FindAll(recipe.program).value_or(Binaries{});
    ASSERT_EQ(device->Run(recipe.program, binaries, scratch.PointersOf(Scratch::kPlain)),
              absl::OkStatus());
    EXPECT_EQ(Ok(ReferenceSamples(task, scratch, *device).FaultOn(Scratch::kPlain)), "");
  }
};

TEST_P(LargeTensors, AreRightOnTheCpu) { ExpectRightOn(FindCpu().devices[0]); }

TEST_P(LargeTensors, AreRightOnAGpu) {
  const std::optional<DeviceInfo> gpu = FirstGpu();
  if (!gpu) GTEST_SKIP() << "there is no GPU";
  ExpectRightOn(*gpu);
}

INSTANTIATE_TEST_SUITE_P(, LargeTensors,
                         testing::Values("tril u8:65537x65537", "contiguize u8:3:1073741825",
                                         "permute u8:65537x65539 dims=1,0",
                                         "roll u8:4294967311 shifts=-4294967297"));

}  // namespace
}  // namespace skud::test
