#include <gmock/gmock.h>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "kernels/chain/terms.h"
#include "kernels/ops.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

absl::StatusOr<Call> Checked(const std::string& rest) {
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem("fused " + rest));
  return CheckProblem(Ok(FindOp("fused")), std::move(problem));
}

std::vector<std::string> OutputsOf(const std::string& rest) {
  const Call call = Ok(Checked(rest));
  std::vector<std::string> outputs;
  for (const Tensor& tensor : call.tensors) {
    if (tensor.written) outputs.push_back(ToString(tensor.view));
  }
  return outputs;
}

// What the reference allows of the last output's first element, when every row of x is `row`.
Range Allowed(const std::string& rest, const std::vector<Number>& row) {
  const Call call = Ok(Checked(absl::StrCat("f32:", row.size(), " in=x ", rest)));
  const ReadElement read{.number = [&](int /*operand*/, int64_t at) { return row[at]; }};
  return call.op->reference(call, static_cast<int>(call.tensors.size()) - 1, {0}, read)
      .range.value_or(Range());
}

TEST(Fused, GivesEachOutputItsElementAndShape) {
  EXPECT_THAT(
      OutputsOf("bf16:4x8 f16:8 in=x,w let=h=bf16(x),g=h "
                "out=g,w,x+w,gt(x,0),iota(0),max(x)*2,softmax(w)"),
      ElementsAre("bf16:4x8", "f16:4x8", "f32:4x8", "bool:4x8", "i64:4x8", "f32:4x1", "f32:4x8"));
  EXPECT_THAT(
      OutputsOf("i8:4x8 in=x out=sum(x),3,where(gt(x,0),1,0.5),f64(x)*where(gt(x,0),1,0) dim=0"),
      ElementsAre("i8:1x8", "i64:1x8", "f32:4x8", "f64:4x8"));
}

TEST(Fused, NamesEachMistakeAndItsPlace) {
  const std::pair<std::string, const char*> cases[] = {
      {"f32:4 in=x out=x+why", "out: at character 3, after \"x+\": unknown name \"why\""},
      {"f32:4 in=x let=a=gleu(x) out=a",
       "let: at character 3, after \"a=\": unknown function \"gleu\""},
      {"f32:4 in=x out=max(x,0)", "did you mean maximum?"},
      {"f32:4 i32:4 in=x,i out=x*i", "one side is f32 and the other i32"},
      {"i32:4 in=i out=i+0.5", "0.5 does not fit i32"},
      {"i32:4 in=i out=exp(i)", "exp does not take i32"},
      {"f32:4 in=x out=where(x,x,x)", "must be a bool"},
      {"f32:4 in=x let=x=1 out=x", "\"x\" is taken"},
      {"f32:4 in=x,y out=x", "2 names for 1 operand"},
      {"f32:4 in=x out=iota(1)", "rank 1"},
      {"f32:3x0 in=x out=max(x)", "dim 1 is empty"},
      {"f32:4 in=x out=x + x", "leave out the spaces"},
      {"c64:4 in=x out=x", "does not take c64"},
      {"f32:4 in=x out=" +
           absl::StrJoin(std::vector<std::string>(kMaxChainOperations + 2, "x"), "+"),
       "512 operations"},
      {"f32:4 in=x out=" +
           absl::StrJoin(std::vector<std::string>(kMaxChainFolds + 1, "sum(x)"), "+"),
       "16 folds"},
      {"f32:4 in=x out=" + absl::StrJoin(std::vector<std::string>(kMaxChainOutputs + 1, "x"), ","),
       "limit of 16"}};
  for (const auto& [rest, message] : cases) {
    const absl::Status status = Checked(rest).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << rest;
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
}

TEST(Fused, NamesAndConstantsChangeNoKeyAndReachNoSource) {
  for (const DeviceInfo& device : {PretendGpu(), FindCpu().devices[0]}) {
    const auto task = [&](const char* rest) {
      return TaskOf(absl::StrCat("fused f32:64x512 f32:512 ", rest), device);
    };
    const auto recipe = [](const Task& of) { return Ok(Catalog().Candidates(of, 1))[0].recipe; };
    const Task one = task("in=x,w out=x*rsqrt(mean(x*x)+1e-5)*w*1e-5");
    const Task other =
        task("in=zebra,y let=unused=exp(y),s=rsqrt(mean(zebra*zebra)+1/448) out=zebra*s*y*-987654");
    EXPECT_EQ(one.key, other.key);
    EXPECT_EQ(BinariesOf(recipe(one).program.steps), BinariesOf(recipe(other).program.steps));
    EXPECT_THAT(recipe(other).sources.begin()->second.text,
                Not(testing::ContainsRegex("zebra|987654")));
    EXPECT_NE(one.key, task("in=x,w out=x*rsqrt(mean(x*x)-1e-5)*w*1e-5").key);
  }
}

TEST(Fused, TakesEachRecipeInTheManual) {
  int recipes = 0;
  for (const absl::string_view line :
       absl::StrSplit(Ok(ReadFile(SKUD_SOURCES "/docs/fused.md", 1 << 20)), '\n')) {
    if (!absl::StartsWith(line, "    fused ") || absl::StrContains(line, "OPERAND")) continue;
    ++recipes;
    EXPECT_TRUE(VariantsAreRight(TaskOf(std::string(line), DescribeCpu())));
  }
  EXPECT_EQ(recipes, 5);
}

TEST(FusedReference, IsExactWhereIeeeArithmeticIs) {
  const Range range = Allowed("out=bf16(x*3+max(x))", {1.1F, 2});
  EXPECT_EQ(range.low, 5.3125);
  EXPECT_FALSE(range.is_wide() || range.may_be_nan);
  EXPECT_FALSE(Allowed("out=max(x)", {1, NAN}).has_numbers());
}

TEST(FusedReference, AllowsBothSidesOnlyOfWhatASumsErrorStraddles) {
  const auto ends = [](const Range& range) { return std::vector{range.low, range.high}; };
  EXPECT_THAT(ends(Allowed("out=i8(x*mean(x))", {2, 4})), ElementsAre(5, 6));
  EXPECT_THAT(ends(Allowed("out=i8(x*mean(x))", {2, 4.5})), ElementsAre(6, 6));
  EXPECT_THAT(ends(Allowed("out=fp8e4m3(sum(x))", {8, 9})), ElementsAre(16, 18));
  EXPECT_THAT(ends(Allowed("out=where(gt(x,mean(x)),7,-7)", {3, 3})), ElementsAre(-7, 7));
  EXPECT_THAT(ends(Allowed("out=where(gt(x,mean(x)),7,-7)", {3, 4})), ElementsAre(-7, -7));
  const Range softmax = Allowed("out=softmax(x)", {1, 1, 1, 1});
  EXPECT_TRUE(softmax.Contains(0.25) && !softmax.Contains(0.25001));
}

TEST(FusedLoops, AreRightWithNoCompiler) {
  std::vector<std::string> problems = AwkwardChains();
  const char* const seeds = std::getenv("SKUD_TEST_SEEDS");
  for (int seed = 0; seed < (seeds != nullptr ? std::stoi(seeds) : 300); ++seed)
    problems.push_back(RandomProblem(*Ok(FindOp("fused")), seed));
  for (const std::string& problem : problems)
    EXPECT_TRUE(VariantsAreRight(TaskOf(problem, DescribeCpu())));
}

TEST(FusedReference, FollowsTheSignsOfZeros) {
  for (const char* formula :
       {"x/abs(y)", "x*rsqrt(abs(y))", "x/relu(y)", "x/maximum(y,0)", "x/clamp(y,0,1)", "x/neg(y)",
        "x/sum(y*0)", "x/max(y*0)", "x/sqrt(abs(y))", "x/floor(y)", "x/f16(sqrt((y-y)/x))"}) {
    EXPECT_TRUE(VariantsAreRight(
        TaskOf(absl::StrCat("fused f32:99x9 f32:99x9 in=x,y out=", formula), DescribeCpu())));
  }
}

}  // namespace
}  // namespace skud::test
