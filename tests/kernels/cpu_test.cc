#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

// With several threads, whatever this machine has, and no compiler, so these test the loops.
DeviceInfo Cpu() {
  DeviceInfo cpu = DescribeCpu();
  cpu.processors = 3;
  return cpu;
}

TEST(CpuKernels, EveryVariantIsRightOnRandomProblems) {
  const DeviceInfo cpu = Cpu();
  for (int seed = 0; seed < 1700; ++seed) {
    const Task task = TaskOf(RandomProblem(seed), cpu);
    // Layers, their epilogues and index_copy have no loops.
    if (task.op().category > Category::kUser || task.op().name == "index_copy" ||
        task.call.problem.attributes.contains("then"))
      continue;
    ASSERT_TRUE(VariantsAreRight(task));
  }
}

TEST(CpuKernels, LoseNothingToTheLengthOfASum) { ExpectAccurate(Cpu(), 20'000'000, 1); }

TEST(CpuKernels, TakeALongBatchOnAnyAxis) {
  for (const std::string& problem : LongAxisProblems())
    EXPECT_TRUE(VariantsAreRight(TaskOf(problem, Cpu())));
}

TEST(CpuKernels, ConcatenateTheMostOperandsAllowed) {
  std::string problem = "concat";
  for (int i = 0; i < kMaxOperands; ++i) problem += i % 3 == 0 ? " u8:2x0" : " u8:2x3";
  EXPECT_TRUE(VariantsAreRight(TaskOf(problem + " dim=1", Cpu())));
}

TEST(CpuKernels, TakeExtremeAttributes) {
  for (const char* problem :
       {"roll i32:5 shifts=-9223372036854775808,9223372036854775807 dims=0,0",
        "triu u8:5x5 diagonal=-9223372036854775808", "tril u8:5x5 diagonal=9223372036854775807",
        "pad u8:3 pad=1000000000000,-1000000000001 mode=replicate",
        "contiguize f32:1x3:4611686018427387904x1", "addcmul f32:99 f32:99 f32:99 value=3e38",
        "addcdiv f16:99 f16:99 f16:99 value=1e-45", "addcmul f16:99 f16:99 f16:99 value=nan",
        "fill f32:3x2:2x3 value=1"}) {
    EXPECT_TRUE(VariantsAreRight(TaskOf(problem, Cpu())));
  }
}

}  // namespace
}  // namespace skud::test
