#include <gmock/gmock.h>

#include <map>
#include <set>

#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

// What the CPU's families offer. Nothing here is compiled.

namespace skud::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

DeviceInfo PretendCpu() {
  return {
      .id = "cpu",
      .model = "Pretend CPU (8 threads)",
      .processors = 8,
      .cache_bytes = 32 << 20,
      .compiler = "pretend",
      .host = {
          .compiler = "pretend", .vector_bytes = 64, .vector_registers = 32, .has_bf16_dot = true}};
}

std::vector<Candidate> CandidatesOf(const std::string& problem) {
  return Ok(Catalog().Candidates(TaskOf(problem, PretendCpu())));
}

std::vector<std::string> NamesOf(const std::string& problem) {
  std::vector<std::string> names;
  for (const Candidate& candidate : CandidatesOf(problem)) names.push_back(candidate.name());
  return names;
}

TEST(CpuOffers, AreTheSameForAllProblemsOfAKey) {
  std::map<std::string, std::set<std::string>> by_key;
  for (int seed = 0; seed < 3000; ++seed) {
    const std::string problem = RandomProblem(seed);
    const std::vector<std::string> names = NamesOf(problem);
    const std::set<std::string> offered(names.begin(), names.end());
    ASSERT_EQ(
        by_key.try_emplace(ToString(TaskOf(problem, PretendCpu()).key), offered).first->second,
        offered)
        << problem;
    ASSERT_THAT(names[0], Not(StartsWith("loop"))) << problem;
  }
}

TEST(CpuOffers, KeepSubnormalsInASmallBf16Product) {
  for (const char* problem : {"gemm bf16:16x16 bf16:16x16", "gemm bf16:5x32 bf16:32x5 const=1",
                              "gemm bf16:1x512 bf16:512x512:1024x2"})
    EXPECT_THAT(NamesOf(problem)[0], HasSubstr("-d0")) << problem;
  EXPECT_THAT(NamesOf("gemm bf16:64x64 bf16:64x64")[0], HasSubstr("-d1"));
}

TEST(CpuOffers, IgnoreAlignment) {
  const auto default_of = [](const char* problem) {
    const Candidate first = CandidatesOf(problem)[0];
    return std::pair(first.name(), BinariesOf(first.recipe.program.steps));
  };
  EXPECT_EQ(default_of("permute u8:4096x3 dims=1,0"), default_of("permute u8:4099x3+1 dims=1,0"));
  EXPECT_EQ(default_of("add f32:64x64 f32:64"), default_of("add f32:63x61+1 f32:61+2"));
  EXPECT_EQ(default_of("sum f16:512x256 dims=0"), default_of("sum f16:511x257+3 dims=0"));
}

TEST(CpuOffers, LeaveOutLoopsWhoseBitsWouldDiffer) {
  for (const char* problem : {"exp f32:99", "sum f32:9x99 dims=1 bit_stable=true"}) {
    EXPECT_THAT(NamesOf(problem), Each(Not(StartsWith("loop"))));
    EXPECT_TRUE(Catalog().Find(TaskOf(problem, PretendCpu()), Ok(ParseVariant("loop/t1-b0"))).ok());
  }
}

TEST(CpuOffers, AreJudgedByALoopOnlyWhileThatIsQuick) {
  const auto judge_of = [](const char* problem) {
    return Ok(Catalog().Plain(TaskOf(problem, PretendCpu()))).offer.variant.family;
  };
  EXPECT_EQ(judge_of("gemm f32:64x64 f32:64x64"), "loop");
  EXPECT_EQ(judge_of("gemm f32:1024x1024 f32:1024x1024"), "tiles");
  EXPECT_EQ(judge_of("softmax f32:4096x4096 dim=1"), "rows");
}

TEST(CpuOffers, StateWhenTheyUseBf16DotProducts) {
  const std::string problem = "gemm bf16:64x64 bf16:64x64";
  const PrecisionGuarantee dots = CandidatesOf(problem)[0].sku.precision_guarantee;
  EXPECT_EQ(dots.math_precision, MathPrecision::kBf16);
  EXPECT_EQ(dots.accumulator, Element::kF32);
  EXPECT_FALSE(dots.bit_stable_on_same_hardware);
  EXPECT_EQ(CandidatesOf(problem + " bit_stable=true")[0].sku.precision_guarantee.math_precision,
            MathPrecision::kF32);
}

TEST(CpuOffers, AllReadOneFormOfAConstantWhateverTheRows) {
  std::set<std::pair<std::string, int64_t>> forms;
  for (const char* a : {"1x768", "7x768", "4x512x768"}) {
    for (const Candidate& one :
         CandidatesOf(absl::StrCat("gemm bf16:", a, " bf16:768x3072:1x768 const=1"))) {
      if (one.recipe.program.prebuilt) continue;
      ASSERT_EQ(one.recipe.program.preparations.size(), 1U) << one.name();
      forms.emplace(one.recipe.program.preparations[0].form,
                    one.recipe.program.preparations[0].bytes);
    }
  }
  ASSERT_EQ(forms.size(), 1U);
  EXPECT_EQ(forms.begin()->second, 768 * 3072 * 2);
}

TEST(CpuOffers, RoundXOnlyByLeaveAndKeepFourBitsInFour) {
  const std::string weights = " u4:768x3072 f16:768x96 zero=8 const=1,2";
  for (const std::string x : {"quantized_linear f32:1x3072", "quantized_linear bf16:500x3072"}) {
    for (const bool rounds : {false, true}) {
      for (const Candidate& one : CandidatesOf(x + weights + (rounds ? " math=i8" : ""))) {
        EXPECT_EQ(one.sku.precision_guarantee.math_precision,
                  rounds ? MathPrecision::kInt8 : MathPrecision::kF32);
        if (one.offer.prior == Prior::kLastResort) continue;
        EXPECT_EQ(one.recipe.program.preparations.at(0).form, "codes u4 g32");
        EXPECT_EQ(one.recipe.program.preparations.at(0).bytes, 768 * 3072 / 2);
      }
    }
  }
}

TEST(CpuOffers, KeyOnlyTheTermsThatMatter) {
  const auto key = [](const std::string& problem) { return TaskOf(problem, PretendCpu()).key; };
  EXPECT_EQ(key("gemm f32:9x9 f32:9x9 math=i8"), key("gemm f32:9x9 f32:9x9"));
  EXPECT_EQ(key("exp f32:9 batch_invariant=true"), key("exp f32:9"));
  EXPECT_EQ(key("fused f32:9 in=x out=x+1 batch_invariant=true"), key("fused f32:9 in=x out=x+1"));
  EXPECT_NE(key("sum f32:9 batch_invariant=true"), key("sum f32:9 bit_stable=true"));
  for (const std::string problem : {"exp f32:9", "sum f32:9"}) {
    EXPECT_TRUE(
        CandidatesOf(problem + " batch_invariant=true")[0].sku.precision_guarantee.batch_invariant);
    EXPECT_FALSE(CandidatesOf(problem)[0].sku.precision_guarantee.batch_invariant);
  }
}

TEST(CpuOffers, UseWinogradOnlyByLeaveAndSaySo) {
  const std::string problem = "conv2d f32:1x56x56x64 f32:64x3x3x64";
  for (const char* terms : {"", " winograd=true bit_stable=true"})
    EXPECT_THAT(NamesOf(problem + terms), Each(Not(StartsWith("winograd"))));
  int count = 0;
  for (const Candidate& one : CandidatesOf(problem + " winograd=true")) {
    const bool is_winograd = one.name().starts_with("winograd");
    EXPECT_EQ(one.sku.precision_guarantee.math_precision,
              is_winograd ? MathPrecision::kWinogradF32 : MathPrecision::kF32);
    count += is_winograd ? 1 : 0;
  }
  EXPECT_GT(count, 0);
  for (const std::string other : {"conv2d f32:1x56x56x64 f32:64x1x1x64", "gemm f32:9x9 f32:9x9"})
    EXPECT_EQ(TaskOf(other + " winograd=true", PretendCpu()).key, TaskOf(other, PretendCpu()).key);
}

TEST(CpuOffers, NeedNoMoreScratchOrWorkspaceThanTheyMayHave) {
  for (const char* problem :
       {"gemm f64:9999x9999 f64:9999x9999", "gemm f32:2x99999 f32:99999x99999",
        "softmax f64:2x9999999 dim=1", "layer_norm f32:9999x9999999:1x9999 f32:9999999 f32:9999999",
        "sum f32:9999999 dims=0 workspace=0", "permute u8:99999x99999 dims=1,0",
        "index_add f16:999999x9999 i64:9 f16:9x9999 dim=0",
        "gemm f64:9999x99999 f64:99999x9999 const=1", "gemm bf16:1x999999 bf16:999999x99 const=1",
        "conv2d f32:9x99x99x2048 f32:999x3x3x2048 const=1 winograd=true",
        "conv2d f32:1x1x1x9999 f32:99x5x5x9999 padding=2,2 const=1",
        "quantized_linear f32:99999x65536 u8:99999x65536 f32:99999x2048 math=i8",
        "quantized_linear f32:99999x16384 u4:99999x16384 f32:99999x128",
        "attention f32:1x1x9999x512 f32:1x1x9999x512 f32:1x1x9999x512",
        "attention f32:9x8x4x512 f32:9x1x9999x512 f32:9x1x9999x512"}) {
    for (const Candidate& candidate : CandidatesOf(problem)) {
      for (const Step& step : candidate.recipe.program.steps)
        EXPECT_LE(std::get<HostKernel>(step).scratch_bytes, HostKernel::kMaxScratchBytes)
            << candidate.name();
    }
  }
  EXPECT_EQ(NamesOf("sum f32:9999999 dims=0 workspace=0").size(),
            NamesOf("sum f32:9999999 dims=0").size());
}

TEST(CpuOffers, StillTakeTheBlockingsThatStoredGemmsHave) {
  const auto is_legal = [](const char* contract, const char* variant) {
    const Task task =
        TaskOf(std::string("gemm f32:256x512 f32:512x256:1x512") + contract, PretendCpu());
    return Catalog().Find(task, Ok(ParseVariant(variant))).ok();
  };
  EXPECT_TRUE(is_legal("", "tiles/m6-n4-k64-b16-d0-g16"));
  EXPECT_FALSE(is_legal("", "tiles/m6-n4-k32-b512-d0-g16"));
  EXPECT_FALSE(is_legal("", "tiles/m6-n3-k64-b16-d0-g16"));
  EXPECT_FALSE(is_legal(" bit_stable=true", "tiles/m6-n4-k64-b16-d0-g16"));
}

}  // namespace
}  // namespace skud::test
