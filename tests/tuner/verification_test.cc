#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "kernels/op/shapes.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"
#include "tuner/worker/trial/checker.h"
#include "tuner/worker/trial/reference_samples.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

TEST(Ragged, KeepsTheKeyAndLosesTheRoundness) {
  const Task task = TaskOf("permute bf16:8x2048x32x128 dims=0,2,1,3", PretendGpu());
  EXPECT_EQ(ToString(Ragged(task).call.problem), "permute bf16:7x2047x31x120 dims=0,2,1,3");
  for (int seed = 0; seed < 500; ++seed) {
    const Task random = TaskOf(RandomProblem(seed), PretendGpu());
    ASSERT_EQ(Ragged(random).key, random.key);
  }
}

TEST(Miniature, RunsTheSameBinariesInLittleMemory) {
  for (const char* problem :
       {"tril u8:65537x65537", "contiguize u8:3:1073741825",
        "permute bf16:256x3x14x16x14x16 dims=0,2,4,3,5,1", "permute u8:512x224x224x3 dims=0,3,1,2",
        "repeat u8:5 repeats=9000000000", "pad f32:4x4 pad=0,70000000",
        "write_slice bf16:16x8x4096x128 bf16:16x8x2048x128 starts=0,0,2000,0",
        "contiguize f16:16384x2048:4096x2+1", "concat bf16:32x8x1023x128 bf16:32x8x1x128 dim=2",
        "roll bf16:128x56x56x128 shifts=-3,-3 dims=1,2",
        "flip f32:16x16x16x16x16x16x16 dims=0,2,4,6",
        "where bool:1x1x1024x1024 bf16:4x16x1024x1024 bf16", "flip f32:8+4000000000 dims=0",
        "quantized_linear bf16:512x14336 u4:4096x14336 f16:4096x112 zero=8",
        "quantized_linear f32:1x4096 i8:128256x4096 f32:128256x1",
        "conv2d f16:64x112x112x960 f16:960x3x3x1 groups=960 padding=1,1",
        "attention bf16:8x32x4096x64 bf16:8x8x4096x64 bf16:8x8x4096x64"}) {
    const Task task = TaskOf(problem, PretendGpu());
    const Task small = Miniature(task);
    EXPECT_EQ(GroupOf(small.key), GroupOf(task.key));
    EXPECT_LE(small.footprint_bytes(), 256 << 10)
        << problem << " became " << ToString(small.call.problem);
  }
}

TEST(Miniature, HasLittleWorkHoweverFewItsBytes) {
  for (const char* problem : {"sum f16:2x1073741824:1x0", "gemm f32:4096x4096 f32:4096x4096",
                              "gemm f32:1x20000000:0x0 f32:20000000x1:0x0"})
    EXPECT_LE(Miniature(TaskOf(problem, PretendGpu())).work(), 1 << 19) << problem;
}

// Whether a kernel that adds in one chain of f32 passes, on each kind of values.
std::pair<bool, bool> ChainPasses(const std::string& problem,
                                  const std::function<void(float* const* tensors)>& kernel) {
  const Task task = TaskOf(problem, DescribeCpu());
  const std::unique_ptr<Device> cpu = OpenCpu(1);
  Candidate chain = Ok(Catalog().Plain(task));
  chain.recipe.program.prebuilt = [&](void* const* pointers, Interrupt*) {
    kernel(reinterpret_cast<float* const*>(pointers));
  };
  const auto passes = [&](Values values) {
    return Ok(VerdictsOn(task, values, {chain}, *cpu))[0].is_right();
  };
  return {passes(Values::kRandom), passes(Values::kLevel)};
}

TEST(LevelValues, ShowTheErrorsThatRandomOnesHide) {
  constexpr int kLong = 100'000;
  const std::pair only_on_random(true, false);
  EXPECT_EQ(ChainPasses("cumsum f32:100000 dim=0",
                        [](float* const* t) { std::partial_sum(t[0], t[0] + kLong, t[1]); }),
            only_on_random);
  EXPECT_EQ(ChainPasses("gemm f32:1x100000 f32:100000x1",
                        [](float* const* t) {
                          *t[2] = std::inner_product(t[0], t[0] + kLong, t[1], 0.0F);
                        }),
            only_on_random);
  const auto layer_norm = [](float* const* t) {
    const float mean = std::accumulate(t[0], t[0] + 7, 0.0F) / 7;
    float variance = 0;
    for (int i = 0; i < 7; ++i) variance += (t[0][i] - mean) * (t[0][i] - mean) / 7;
    for (int i = 0; i < 7; ++i)
      t[3][i] = (t[0][i] - mean) / std::sqrt(variance + 1e-5F) * t[1][i] + t[2][i];
  };
  EXPECT_EQ(ChainPasses("layer_norm f32:7 f32:7 f32:7", layer_norm), only_on_random);
}

TEST(Agrees, AllowsOneRoundingAndNoMore) {
  const auto agrees = [](Element element, Number got, double want, double magnitude) {
    return Agrees(element, Encode(element, got).value_or(ElementBits{}),
                  {.value = want, .magnitude = magnitude});
  };
  EXPECT_TRUE(agrees(Element::kF16, 1.0004, 1.0004, 1));
  EXPECT_FALSE(agrees(Element::kF16, 1.001, 1.0004, 1));
  EXPECT_FALSE(agrees(Element::kF32, 1.00001, 1, 1));
  EXPECT_TRUE(agrees(Element::kF32, 1.00001, 1, 100));  // After cancellation.
  EXPECT_TRUE(agrees(Element::kF16, INFINITY, 70000, 70000));
  EXPECT_FALSE(agrees(Element::kF16, INFINITY, 60000, 60000));
  EXPECT_FALSE(agrees(Element::kF32, 0, NAN, 1));
  EXPECT_FALSE(agrees(Element::kF32, NAN, 0, 1));
}

// Runs the plain variant, changes one byte of what it wrote, and returns the check's complaint.
std::string ComplaintAfterChanging(const std::string& problem, int slot, int64_t byte) {
  const Task task = TaskOf(problem, DescribeCpu());
  const std::unique_ptr<Device> cpu = OpenCpu(1);
  Scratch scratch(task, *cpu);
  EXPECT_EQ(scratch.Open(Values::kRandom), absl::OkStatus());
  EXPECT_EQ(scratch.ResetOutputs(Scratch::kPlain), absl::OkStatus());
  Ok(Catalog().Plain(task))
      .recipe.program.prebuilt(scratch.PointersOf(Scratch::kPlain).data(), nullptr);
  EXPECT_EQ(Ok(ReferenceSamples(task, scratch, *cpu).FaultOn(Scratch::kPlain)), "");
  scratch.Storage(Scratch::kPlain, slot)[byte] ^= std::byte{0x40};
  return Ok(ReferenceSamples(task, scratch, *cpu).FaultOn(Scratch::kPlain));
}

TEST(ReferenceSamples, CatchAWrongPlainVariant) {
  EXPECT_THAT(ComplaintAfterChanging("flip u8:4x5 dims=1", 1, 7),
              HasSubstr("element [1,2] is wrong"));
  EXPECT_THAT(ComplaintAfterChanging("flip u8:400x500 dims=1", 1, 199999),
              HasSubstr("element [399,499] is wrong"));
  EXPECT_THAT(ComplaintAfterChanging("fma f32:8 f32:8 f32:8", 3, 5),
              HasSubstr("element [1] is wrong"));
  EXPECT_THAT(
      ComplaintAfterChanging("write_slice u8:900x900 u8:1x1 starts=77,33", 0, 77 * 900 + 33),
      HasSubstr("[77,33]"));
  EXPECT_THAT(ComplaintAfterChanging("flip u8:4x5 dims=1", 1, 20),
              HasSubstr("outside the storage"));
  EXPECT_THAT(ComplaintAfterChanging("flip u8:4x5 dims=1", 1, -1),
              HasSubstr("outside the storage"));
  EXPECT_THAT(ComplaintAfterChanging("fill u8:4x5:8x1 value=1", 0, 5),
              HasSubstr("not in the view"));
  EXPECT_THAT(ComplaintAfterChanging("contiguize u4:3", 1, 1), HasSubstr("odd tail"));
}

TEST(Checks, CatchAFormThatCannotBeUndone) {
  const Task task = TaskOf("gemm f32:4x20 f32:20x24 const=1", FindCpu().devices[0]);
  Candidate candidate = Ok(Catalog().Candidates(task, 1))[0];
  Preparation& preparation = candidate.recipe.program.preparations.at(0);
  --std::get<HostKernel>(preparation.undo.at(0)).arguments.end()[-2].words[0].value;  // Its units.
  EXPECT_THAT(Ok(VerdictsOn(task, Values::kRandom, {candidate}, *OpenCpu(1)))[0].fault,
              testing::HasSubstr("does not restore operand 1"));
}

TEST(Checks, CatchAKernelWhoseBitsDependOnTheBatch) {
  const DeviceInfo cpu = FindCpu().devices[0];
  const Task task = TaskOf("sum f32:40x24 dims=1 batch_invariant=true", cpu);
  const Candidate right = Ok(Catalog().Candidates(task, 1))[0];
  EXPECT_TRUE(Ok(VerdictsOn(task, Values::kRandom, {right}, *OpenCpu(1)))[0].is_right());

  // It is its own standard, so only the row alone can show that it sums across rows in another
  // order.
  const Task other = TaskOf("cumsum f32:900x40 dim=0 batch_invariant=true", cpu);
  Candidate abreast = Ok(Catalog().Candidates(other, 1))[0];
  abreast.recipe =
      Ok(Catalog().Candidates(TaskOf("cumsum f32:900x40 dim=0 bit_stable=true", cpu), 1))[0].recipe;
  EXPECT_THAT(
      Ok(VerdictsOn(other, Values::kRandom, {abreast}, *OpenCpu(1), &abreast.recipe))[0].fault,
      HasSubstr("has other bits when its row is computed alone"));
}

TEST(Miniature, ShrinksWhatItMayWhenOneExtentMustStay) {
  for (const char* shape : {"32768x4096", "32768x32768"}) {
    const Task task =
        TaskOf(absl::StrCat("fused f32:", shape, " in=x out=softmax(x) dim=0"), PretendGpu());
    const Task small = Miniature(task, [](const Task& other) { return other.call.terms > 20'000; });
    EXPECT_LE(small.footprint_bytes(), 16 << 20) << ToString(small.call.problem);
  }
}

// The sum of x less its mean is 0 but for rounding, so the reference allows much for each row.
TEST(Rechecks, GoOnToTheLastElementAndTheGuardBand) {
  const Task task = TaskOf(
      "fused f32:100x4 f32:100x1 in=x,y out=where(lt(iota(0),90),1/sum(x-mean(x)),y+sum(x)*0)",
      DescribeCpu());
  const std::unique_ptr<Device> cpu = OpenCpu(1);
  const Candidate plain = Ok(Catalog().Plain(task));
  const auto fault_with = [&](int wrong) {
    Candidate other = plain;
    other.recipe.program.prebuilt = [&](void* const* pointers, Interrupt*) {
      plain.recipe.program.prebuilt(pointers, nullptr);
      auto* const out = static_cast<float*>(pointers[2]);
      std::fill_n(out, 360, 12345.0F);
      out[wrong] = 12345;
    };
    return Ok(VerdictsOn(task, Values::kRandom, {other}, *cpu))[0].fault;
  };
  EXPECT_EQ(fault_with(0), "");
  EXPECT_THAT(fault_with(380), HasSubstr("element 380 of tensor 2"));
  EXPECT_THAT(fault_with(400), HasSubstr("wrote outside tensor 2"));
}

TEST(HarderScenarios, AreAllLegalForTheirVariant) {
  const Task task =
      TaskOf("attention f32:1x9x1x64 f32:1x3x512x64 f32:1x3x512x64", FindCpu().devices[0]);
  const Variant split = Ok(ParseVariant("few/s1-g16"));
  const auto is_legal = [&](const Task& other) { return Catalog().Find(other, split).ok(); };
  ASSERT_TRUE(is_legal(task));
  for (const Scenario& scenario : task.computation->HarderScenarios(task, is_legal))
    EXPECT_TRUE(is_legal(scenario.task)) << ToString(scenario.task.call.problem);
}

}  // namespace
}  // namespace skud::test
