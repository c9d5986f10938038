#include <gmock/gmock.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

std::string KeyText(const std::string& problem) {
  return ToString(TaskOf(problem, PretendGpu()).key);
}

std::vector<Candidate> CandidatesOf(const std::string& problem) {
  return Ok(Catalog().Candidates(TaskOf(problem, PretendGpu())));
}

std::set<std::string> BinariesOf(const std::string& problem) {
  std::set<std::string> binaries;
  for (const Candidate& candidate : CandidatesOf(problem)) {
    binaries.merge(skud::BinariesOf(candidate.recipe.program.steps));
  }
  return binaries;
}

// Stored decisions are found by these texts. Changing one loses every user's tuning of its kind.
TEST(KeyText, IsPinned) {
  EXPECT_EQ(KeyText("permute bf16:8x2048x32x128 dims=0,2,1,3"),
            "shape_layout/permute/bf16/sm90a|Pretend GPU (132 SMs)|default|i32, copy r4 b2 whole "
            "1a|8x32x2048x128");
  EXPECT_EQ(KeyText("permute u8:512x224x224x3 dims=0,3,1,2 workspace=0 bit_stable=true"),
            "shape_layout/permute/u8/sm90a|Pretend GPU (132 SMs)|bit_stable=true workspace=0|i32, "
            "copy r3 b1 whole nu t1u from3|512x4x65536");
  EXPECT_EQ(KeyText("pad f32:32x3x512x512 pad=3,3,3,3 mode=reflect"),
            "shape_layout/pad/f32/sm90a|Pretend GPU (132 SMs)|default|i32, remap:-mm r3 b4 flat "
            "1u|128x1024x1024");
  EXPECT_EQ(KeyText("concat f16:65536x257 f16:65536x13 f16:65536x500 dim=1"),
            "shape_layout/concat/f16/sm90a|Pretend GPU (132 SMs)|default|i32, pieces:4@1 r2 b2 "
            "flat 1u|65536x1024");
  EXPECT_EQ(KeyText("clamp f32:8192x4096 f32 f32"),
            "ternary_elementwise/clamp/f32/sm90a|Pretend GPU (132 SMs)|default|i32, clamp r1 b4 "
            "whole 1a 0u 0u|33554432");
  EXPECT_EQ(KeyText("tril u8:65537x65537"),
            "shape_layout/tril/u8/sm90a|Pretend GPU (132 SMs)|default|i64, triangle r2 b1 flat "
            "1a|131072x131072");
}

TEST(Key, IsSharedBySequenceLengths) {
  std::set<std::string> keys;
  for (int length = 1; length <= 8192; ++length)
    keys.insert(KeyText(absl::StrCat("flip f16:", length, "x4096 dims=1")));
  EXPECT_LE(keys.size(), 30);
}

TEST(Key, IgnoresScalarsAndOnMiss) {
  EXPECT_EQ(KeyText("fill f32:64 value=1"),
            KeyText("fill f32:64 value=2 on_miss=fail deterministic=true"));
}

TEST(Key, TellsAlignmentsApart) {
  const std::set<std::string> keys{KeyText("flip f32:64x8 dims=0"), KeyText("flip f32:64x7 dims=0"),
                                   KeyText("flip f32:64x8+1 dims=0")};
  EXPECT_EQ(keys.size(), 3);
}

TEST(Lowering, ChoosesTheIndexWidthBySpanNotCount) {
  EXPECT_TRUE(TaskOf("contiguize u8:3:1073741825", PretendGpu()).wide_index);
  EXPECT_TRUE(TaskOf("repeat u8:2 repeats=2147483648", PretendGpu()).wide_index);
  EXPECT_FALSE(TaskOf("contiguize u8:1000000000", PretendGpu()).wide_index);
}

TEST(Lowering, CountsOnlyTheBytesThatMustMove) {
  const auto bytes = [](const char* problem) {
    return TaskOf(problem, PretendGpu()).least_bytes();
  };
  EXPECT_EQ(bytes("fma f32:10x100 f32:100 f32"), 4000 + 4000 + 400 + 4);
  EXPECT_EQ(bytes("tril u8:4x4"), 16 + 10);
  EXPECT_EQ(bytes("triu u8:2x8 diagonal=3"), 16 + 9);
  EXPECT_EQ(bytes("write_slice u8:100x64 u8:2x64 starts=7,0"), 256);
  EXPECT_EQ(bytes("contiguize f16:100:2"), 200 + 400);
}

TEST(Lowering, MakesOneLaunchOfAPadRollOrConcat) {
  for (const char* problem :
       {"pad f16:4x8x9 pad=1,2,3,4,1,1", "roll f32:4x8x9 shifts=1,2,3 dims=0,1,2",
        "roll f32:4x8:1x4 shifts=5", "concat u8:4x3 u8:4x5 u8:4x1:1x9 dim=1"}) {
    for (const Candidate& candidate : CandidatesOf(problem))
      EXPECT_EQ(candidate.recipe.program.steps.size(), 1) << problem;
  }
}

TEST(Binaries, AreSharedBetweenLengthsOpsAndElementsOfOneSize) {
  EXPECT_EQ(BinariesOf("flip f16:100x4096 dims=0"), BinariesOf("flip bf16:7000x512 dims=0"));
  EXPECT_EQ(BinariesOf("flip f16:100x4096 dims=0"), BinariesOf("contiguize i16:100x64:128x1"));
  EXPECT_NE(BinariesOf("flip f16:100x4096 dims=0"), BinariesOf("flip f16:100x4096 dims=1"));
}

// A verdict on a variant for one problem is trusted for its whole group, which is sound only if
// this holds.
TEST(Binaries, AreTheSameThroughoutAGroup) {
  std::map<std::string, std::pair<std::string, std::set<std::string>>> groups;
  int compared = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    const std::string problem = RandomProblem(seed);
    const std::string group = GroupOf(TaskOf(problem, PretendGpu()).key);
    bool is_compared = false;
    for (const Candidate& candidate : CandidatesOf(problem)) {
      const std::set<std::string> binaries = skud::BinariesOf(candidate.recipe.program.steps);
      const auto [first, is_new] = groups.try_emplace(group + candidate.name(), problem, binaries);
      ASSERT_EQ(first->second.second, binaries)
          << candidate.name() << " of " << problem << " and " << first->second.first;
      is_compared |= !is_new;
    }
    compared += is_compared ? 1 : 0;
  }
  EXPECT_GT(compared, 300);
}

TEST(Key, TellsIndexAddsApartByHowTheyCopyX) {
  EXPECT_NE(KeyText("index_add f32:64 i32:9 f32:9 dim=0"),
            KeyText("index_add f32:64:3 i32:9 f32:9 dim=0"));
}

TEST(Catalog, PrunesByPhysicsButKeepsThePrunedLegal) {
  const Task task = TaskOf("flip u8:65536x4096 dims=0", PretendGpu());
  EXPECT_THAT(Ok(Catalog().Find(task, Ok(ParseVariant("map/v1-u1-t256-pdl0")))).offer.pruned,
              testing::HasSubstr("in flight"));
  const Task small = TaskOf("flip u8:64x4096 dims=0", PretendGpu());
  EXPECT_THAT(Ok(Catalog().Find(small, Ok(ParseVariant("map/v16-u4-t256-pdl0")))).offer.pruned,
              testing::HasSubstr("idle"));
}

TEST(Catalog, FindsAVariantByItsParametersInAnyOrder) {
  const Task task = TaskOf("flip f32:64x8 dims=0", PretendGpu(Arch::kSm80));
  EXPECT_EQ(Ok(Catalog().Find(task, Ok(ParseVariant("MAP/t256-u2-v16")))).name(),
            "map/v16-u2-t256");
  for (const char* name :
       {"map/v16-u2-t257", "map/v16-u2", "map/v16-u2-t256-pdl1", "channels/t128"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Catalog().Find(task, Ok(ParseVariant(name))).status()))
        << name;
  }
}

TEST(Catalog, NamesTheTermThatLeavesNoCandidate) {
  EXPECT_THAT(std::string(Catalog()
                              .Candidates(TaskOf("flip f32:8 dims=0 backend=cublas", PretendGpu()))
                              .status()
                              .message()),
              testing::HasSubstr("backend=cublas"));
}

TEST(Key, OfAttentionsProductsAreFewWhateverTheLength) {
  std::set<std::string> keys;
  const auto attend = [&](int queries, int length) {
    keys.insert(KeyText(absl::StrCat("gemm f32:12x", queries, "x64 f32:12x64x", length, ":",
                                     64 * length, "x1x64")));
    keys.insert(
        KeyText(absl::StrCat("gemm f32:12x", queries, "x", length, " f32:12x", length, "x64")));
  };
  for (int length = 1; length <= 256; ++length) attend(length, length);
  for (int length = 1; length <= 1024; ++length) attend(1, length);
  EXPECT_LE(keys.size(), 32);
  EXPECT_THAT(KeyText("gemm f32:12x100x64 f32:12x64x100"), testing::EndsWith("|16x256x256x64"));
  // A batch that shares its B is over weights.
  EXPECT_THAT(KeyText("gemm f32:4x8x40 f32:4x40x100:0x100x1"), testing::EndsWith("|1x32x100x40"));
}

TEST(Key, HasAGemmsLayoutEpilogueAndExactNAndK) {
  EXPECT_EQ(KeyText("gemm f16:777x768 f16:768x50257:1x768 f16:50257 epilogue=bias_gelu"),
            "gemm/gemm/f16,f16,rcr,bias_gelu/sm90a|Pretend GPU (132 SMs)|default|i32, gemm ra ca "
            "u|1x1024x50257x768");
  EXPECT_EQ(
      KeyText("mean f16:128x256x56x56 dims=0,2,3"),
      "reduction/mean/f16/sm90a|Pretend GPU (132 SMs)|default|i32, fold r1+2 even|256x128x4096");
}

TEST(Catalog, DerivesEachGuaranteeFromTheOp) {
  EXPECT_EQ(CandidatesOf("flip bf16:8 dims=0")[0].sku.precision_guarantee,
            (PrecisionGuarantee{MathPrecision::kNone, Element::kBf16, true, true}));
  EXPECT_EQ(CandidatesOf("fma f16:8 f16 f16")[0].sku.precision_guarantee,
            (PrecisionGuarantee{MathPrecision::kF32, Element::kF32, true, true}));
  EXPECT_EQ(CandidatesOf("fma i64:8 i64 i64")[0].sku.precision_guarantee,
            (PrecisionGuarantee{MathPrecision::kInt64, Element::kI64, true, true}));
}

TEST(Sources, AreWhatAKernelIncludesWhereverThatLies) {
  const auto sources = [](const char* first, const char* second, const char* second_digest) {
    const std::string text = absl::StrCat("#include \"", second, "\"\n");
    const EmbeddedFile files[] = {
        {{first, text.c_str()}, "1"}, {{second, ""}, second_digest}, {{"unused", ""}, second}};
    const SourceSet set = SourcesOf({first}, files);
    EXPECT_EQ(set.headers.size(), 2);
    return set.fingerprint;
  };
  EXPECT_EQ(sources("a", "b", "2"), sources("z", "y", "2"));
  EXPECT_NE(sources("a", "b", "2"), sources("a", "b", "3"));
}

}  // namespace
}  // namespace skud::test
