#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "absl/strings/str_cat.h"
#include "core/problem/names.h"
#include "runtime/devices.h"
#include "tests/support/daemon.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/numbers.h"

namespace skud::test {
namespace {

using Names = std::vector<std::string>;

class CudaTensorCores : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> found = FirstGpu();
    if (!found || SmNumber(found->arch) < 80) GTEST_SKIP() << "there is no GPU";
    gpu_ = *found;
  }

  Candidate Find(const Task& task, const std::string& name) const {
    return Ok(Catalog().Find(task, Ok(ParseVariant(absl::StrCat(
                                       "mma/", name, SmNumber(gpu_.arch) >= 90 ? "-pdl1" : "")))));
  }

  // Under a contract that fixes the order, they must also give the same bits.
  void ExpectRight(const std::string& problem, const Names& names, bool wide_index = false) const {
    const Task task = TaskOf(problem, gpu_, wide_index);
    std::vector<Candidate> candidates;
    for (const std::string& name : names) candidates.push_back(Find(task, name));
    EXPECT_TRUE(CandidatesAreRight(task, candidates, *Ok(OpenDevice(gpu_))));
  }

  DeviceInfo gpu_;
};

// Between them they have every value of every parameter, and every way of sharing a tile among
// warps.
TEST_F(CudaTensorCores, MultiplyInEveryShapeOfTile) {
  ExpectRight("gemm bf16:21x1160 bf16:1160x72:1x1160 batch_invariant=true",
              {"m8-n32-k256-s16-w2-d4-b1", "m16-n128-k128-s2-w8-d2-b0", "m32-n64-k64-s1-w4-d8-b1",
               "m64-n32-k64-s4-w8-d6-b0"});
  ExpectRight(
      "gemm f16:131x72 f16:72x136",
      {"m128-n128-k64-s1-w8-d3-b1", "m128-n32-k128-s8-w2-d2-b0", "m64-n32-k256-s1-w2-d2-b0"});
}

TEST_F(CudaTensorCores, MultiplyAnyStridesAndFinishWithAnyChain) {
  ExpectRight("gemm f16:2x9x531:4779x1x9+1 f16:2x531x37 f16:2x1x37 in=s then=y*s+f32(iota(2))",
              {"m16-n32-k64-s1-w2-d3-b1", "m8-n64-k128-s2-w4-d2-b0"});
  ExpectRight("gemm bf16:3x264 bf16:264x26:1x264 bf16:26 epilogue=bias_gelu",
              {"m8-n32-k64-s1-w2-d2-b0"}, /*wide_index=*/true);
  ExpectRight("gemm bf16:2x5x8:0x-8x1+32 bf16:8x6:0x2", {"m8-n32-k64-s2-w2-d2-b0"});
}

TEST_F(CudaTensorCores, LoseLittleOverALongSum) {
  ExpectRight("gemm f16:1x70000 f16:70000x2:1x70000", {"m8-n32-k256-s1-w2-d4-b0"});
}

TEST_F(CudaTensorCores, MultiplyByCodesOfEachWidthAndGroup) {
  ExpectRight(
      "quantized_linear bf16:11x1152 u4:41x1152 f16:41x9 f32:41x9 zero=8 const=1,2,3 "
      "batch_invariant=true",
      {"m8-n32-k256-s4-w2-d6-b1", "m64-n128-k128-s1-w8-d3-b0"});
  ExpectRight(
      "quantized_linear bf16:3x192 i8:20x192 bf16:20x2 bf16:20 in=b then=relu(y+b) zero=-3 const=1",
      {"m8-n64-k128-s1-w4-d2-b1"});
  ExpectRight("quantized_linear f16:2x3x80:400x80x1 u8:33x80:1x33 f32:33x5 f16:33x5 zero=255",
              {"m16-n32-k128-s2-w4-d2-b1"});
  ExpectRight("quantized_linear f16:101 u4:7x101+1 f16:7x1 const=1,2", {"m8-n32-k256-s1-w2-d2-b0"},
              /*wide_index=*/true);
}

TEST_F(CudaTensorCores, AttendAcrossChunks) {
  ExpectRight("attention bf16:3x4x3x64 bf16:3x1x300x64 bf16:3x1x300x64 i32:3 causal=end",
              {"c128-k32-s1-w4-d3-b1", "c128-k64-s0-w2-d2-b0", "c1024-k32-s1-w2-d8-b0"});
  ExpectRight("attention f16:1x2x2x80 f16:1x2x600x80 f16:1x2x600x136", {"c512-k32-s1-w4-d4-b0"},
              /*wide_index=*/true);
  ExpectRight(
      "attention f16:2x3x5x7+1 f16:2x1x140x7:980x980x1x140 f16:2x1x140x5 f16:2x3x1x140 "
      "causal=start order=blhe",
      {"c128-k32-s1-w4-d6-b1", "c256-k64-s0-w2-d2-b0"});
  ExpectRight(
      "attention bf16:2x6x2x32 bf16:2x1x530x32 bf16:2x1x530x32 bool:2x1x2x530 batch_invariant=true",
      {"c256-k64-s1-w2-d3-b1"});
  ExpectRight("attention bf16:1x1x1x8 bf16:1x1x0x8 bf16:1x1x0x8", {"c128-k32-s1-w4-d2-b0"});
}

TEST_F(CudaTensorCores, PaddingBeforeTheKeysChangesNoBit) {
  constexpr int kKeys = 300;
  constexpr int kPadding = 45;
  std::mt19937 random(1);
  const auto numbers = [&](int count) {
    Numbers all(count);
    for (ElementBits& bits : all)
      bits = Encode(Element::kF16, static_cast<Number>(random() % 2001) / 1000 - 1)
                 .value_or(ElementBits{});
    return all;
  };
  const Numbers q = numbers(8 * 32);
  const Numbers kv = numbers((kPadding + kKeys) * 32);
  Numbers mask(kPadding);
  mask.resize(kPadding + kKeys, ElementBits{1});
  const auto output = [&](int keys, const char* more, const std::vector<Numbers>& inputs) {
    const std::string cache = absl::StrCat(" f16:1x1x", keys, "x32");
    const Task task = TaskOf(
        absl::StrCat("attention f16:1x8x1x32", cache, cache, more, " batch_invariant=true"), gpu_);
    return OutputOf(task, Find(task, "c256-k32-s1-w4-d2-b0").recipe, inputs);
  };
  const Numbers alone(kv.end() - ptrdiff_t{32} * kKeys, kv.end());
  EXPECT_EQ(output(kPadding + kKeys, " bool:1x1x1x345", {q, kv, kv, mask}),
            output(kKeys, "", {q, alone, alone}));
}

TEST_F(CudaTensorCores, TheSearchJoinsTheRaceAgainstTheLibrary) {
  const Daemon daemon(IsEmulated(gpu_) ? "skud-emulated" : "skud");
  const std::string problem = "gemm f16:8x1024 f16:1024x512:1x1024";
  daemon.Tune("--trials 3 " + problem);
  const std::vector<Candidate> seeds = Ok(Catalog().Candidates(TaskOf(problem, gpu_)));
  Names families;
  const Json explained = daemon.Ask("explain " + problem);
  for (const Json& trial : explained["trials"]) {
    const std::string name = trial["variant"];
    EXPECT_THAT(trial["outcome"], testing::AnyOf("OUTCOME_TIMED", "OUTCOME_PRUNED")) << trial;
    const bool is_seed = std::ranges::count(seeds, name, &Candidate::name) > 0;
    if (trial["outcome"] == "OUTCOME_TIMED")
      families.push_back(name.substr(0, name.find('/')) + (is_seed ? "" : " found"));
  }
  EXPECT_THAT(families, testing::IsSupersetOf({"cublas", "mma", "mma found"}));
}

}  // namespace
}  // namespace skud::test
