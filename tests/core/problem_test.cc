#include "core/problem/problem.h"

#include <gmock/gmock.h>

#include <set>

#include "core/problem/overlap.h"
#include "core/problem/workload.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

TEST(ParseProblem, ReadsOperandsAttributesAndTheContract) {
  const Problem problem =
      Ok(ParseProblem("Flip\tF16:3x2:-1X4+2 dims=0 MATH=TF32 workspace=0 on_miss=Fail"));
  EXPECT_EQ(problem.op, "flip");
  EXPECT_EQ(problem.operands, (std::vector<Operand>{{Element::kF16, {3, 2}, {-1, 4}, 2}}));
  EXPECT_EQ(problem.contract, (Contract{.allow_tf32 = true, .workspace_bytes = 0}));
  EXPECT_EQ(problem.on_miss, OnMiss::kFail);
  EXPECT_EQ(ToString(problem), "flip f16:3x2:-1x4+2 dims=0 math=tf32 workspace=0");
}

TEST(ParseProblem, UnderstandsPyTorchsSpellings) {
  EXPECT_EQ(ToString(Ok(ParseProblem("cat bfloat16:2 float16 dim=0"))), "concat bf16:2 f16 dim=0");
}

TEST(ParseProblem, InvertsPrinting) {
  for (int seed = 0; seed < 500; ++seed) {
    const Problem problem = Ok(ParseProblem(RandomProblem(seed)));
    ASSERT_EQ(Ok(ParseProblem(ToString(problem))), problem);
  }
}

TEST(ParseProblem, RefusesWithTheValueNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {" ", "empty"},
      {"flip bf61:2", "\"bf61\"; did you mean bf16?"},
      {"flip f32:2x", "\"f32:2x\""},
      {"flip f32:2:1:1", "expected ELEMENT"},
      {"flip f32:-2", "extent -2"},
      {"flip f32:2x3:1", "1 strides for rank 2"},
      {"flip f32:3:-1+1", "before its storage"},
      {"flip f32:1x1x1x1x1x1x1x1x1", "rank 9"},
      {"flip f32:4294967296x4294967296", "too large"},
      {"flip f32:3:4611686018427387904", "too large"},
      {"flip f32:99999999999999999999", "not a 64-bit integer"},
      {"flip f32:2\xC3\x97"
       "3",
       "not ASCII"},
      {"flip f32 dims=0 DIMS=0", "\"dims\" is repeated"},
      {"flip f32 bit_stable=yes", "\"yes\""},
      {"flip f32 workspace=-1", "-1 is negative"},
      {"flip f32 backend=cudnn", "\"cudnn\""},
      {std::string(kMaxProblemBytes + 1, 'x'), "over the limit"},
  };
  for (const auto& [text, message] : cases) {
    const absl::Status status = ParseProblem(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << message;
    EXPECT_THAT(std::string(status.message()), HasSubstr(message));
  }
}

TEST(Operand, KnowsTheStorageThatItNeeds) {
  EXPECT_EQ(Ok(ParseOperand("f32:3:-1+2")).storage_bytes(), 12);
  EXPECT_EQ(Ok(ParseOperand("s4:3+2")).storage_bytes(), 3);
  EXPECT_EQ(Ok(ParseOperand("c128")).storage_bytes(), 16);
  EXPECT_EQ(Ok(ParseOperand("f32:0x5+7")).storage_bytes(), 0);
}

TEST(Overlap, IsExactForEverySmallView) {
  const Dims limits{4, 4, 3, 8, 8, 8};
  for (int64_t i = 0; i < Product(limits); ++i) {
    const Dims n = Unravel(i, limits);
    const Operand view{Element::kU8, {n[0] + 1, n[1] + 1, n[2] + 1}, {n[3], -n[4], n[5]}, 30};
    std::set<int64_t> covered;
    for (int64_t j = 0; j < view.elements(); ++j)
      covered.insert(view.PositionOf(Unravel(j, view.shape)));
    ASSERT_EQ(MayOverlapItself(view), std::ssize(covered) < view.elements()) << ToString(view);
    const int64_t position = 20 + i % 31;
    ASSERT_EQ(MayCover(view, position), covered.contains(position)) << ToString(view);
  }
}

TEST(ParseWorkload, ReadsAFileHoweverItWasSaved) {
  for (const char* text : {"# two\nflip f32:2 dims=0\n\ntril u8:2x2 # last\n",
                           "\xEF\xBB\xBF# tw\xC3\xB6\r\n\tflip f32:2 dims=0 \r\n\r\ntril u8:2x2",
                           "#\rflip f32:2 dims=0\r\rtril u8:2x2\r"}) {
    const std::vector<WorkloadLine> lines = Ok(ParseWorkload(text));
    ASSERT_EQ(lines.size(), 2);
    EXPECT_EQ(lines[0].problem, "flip f32:2 dims=0");
    EXPECT_EQ(lines[1].problem, "tril u8:2x2");
    EXPECT_EQ(lines[1].number, 4);
  }
}

TEST(ParseWorkload, StopsAtItsLimit) {
  std::string text;
  for (size_t i = 0; i < kMaxWorkloadProblems; ++i) text += "neg f32\n";
  EXPECT_EQ(Ok(ParseWorkload(text)).size(), kMaxWorkloadProblems);
  EXPECT_THAT(std::string(ParseWorkload(text + "neg f32").status().message()),
              HasSubstr("limit of 65536"));
}

TEST(ParseWorkload, NamesTheBadLineOrTheEncoding) {
  EXPECT_THAT(std::string(ParseWorkload("tril u8:2x2\n\nflip f33:2").status().message()),
              HasSubstr("line 3"));
  EXPECT_THAT(std::string(ParseWorkload(absl::string_view("\xFF\xFEt\0r\0", 6)).status().message()),
              HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace skud::test
