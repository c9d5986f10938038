#include <gmock/gmock.h>

#include <set>

#include "tests/support/daemon.h"

// How the contract decides the winner, on an emulated GPU.

namespace skud::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Contracts : public testing::Test {
 protected:
  std::set<std::string> Variants(const std::string& problem) const {
    std::set<std::string> names;
    const Json listed = daemon_.Ask("variants " + problem);
    for (const Json& candidate : listed["variants"])
      names.insert(candidate["variant"].get<std::string>());
    return names;
  }

  const Daemon daemon_{"skud-emulated"};
  const std::string f32_ = "gemm f32:16x32 f32:32x16";
};

TEST_F(Contracts, EachTermChangesTheCandidates) {
  EXPECT_THAT(Variants(f32_), Not(Contains(HasSubstr("-x1"))));
  EXPECT_THAT(Variants(f32_ + " math=tf32"), Contains(HasSubstr("-x1")));
  EXPECT_THAT(Variants(f32_ + " bit_stable=true"), Each(StartsWith("simt/")));
  EXPECT_THAT(Variants(f32_ + " backend=cublas"), Each(StartsWith("cublas/")));
  EXPECT_THAT(Variants(f32_ + " backend=bespoke"), Not(Contains(StartsWith("cublas/"))));

  const std::string add = "index_add f32:9 i32:5 f32:5 dim=0";
  EXPECT_THAT(Variants(add), Not(Contains(HasSubstr("-a1"))));
  EXPECT_THAT(Variants(add + " deterministic=false"), Contains(HasSubstr("-a1")));
  EXPECT_THAT(Variants("sum f32:99999"), Contains(HasSubstr("-s16-")));
  EXPECT_THAT(Variants("sum f32:99999 workspace=0"), Each(HasSubstr("-s1-")));
}

TEST_F(Contracts, AnImpossibleOneFailsWithItsTermNamed) {
  for (const std::string& problem :
       {f32_ + " backend=cublas bit_stable=true",
        std::string("gemm f32:4x4:8x2 f32:4x4 backend=cublas workspace=0")}) {
    const Exit exit = daemon_.Ctl("plan " + problem);
    EXPECT_EQ(exit.status, 2);
    EXPECT_THAT(exit.err, HasSubstr(problem.substr(problem.rfind(' ') + 1)));
  }
}

TEST_F(Contracts, ExplainShowsWhatOneCostsAndEachWinnersError) {
  const Json loose = daemon_.Ask("explain " + f32_ + " math=tf32");
  EXPECT_EQ(loose["plan"]["sku"]["precision_guarantee"]["math_precision"], "MATH_PRECISION_TF32");
  EXPECT_EQ(loose["plan"]["sku"]["precision_guarantee"]["bit_stable_on_same_hardware"], false);
  EXPECT_GT(loose["trials"][0]["error"].get<double>(), 1e-4);

  const Json strict = daemon_.Ask("explain " + f32_);
  EXPECT_EQ(strict["plan"]["sku"]["precision_guarantee"]["math_precision"], "MATH_PRECISION_F32");
  EXPECT_LT(strict["trials"][0]["error"].get<double>(), 1e-5);
  EXPECT_EQ(strict["excluded"]["variant"], loose["plan"]["variant"]);
  EXPECT_THAT(daemon_.Ctl("explain " + f32_).out, HasSubstr("math=off costs"));
}

TEST_F(Contracts, TheSearchFindsASplitAndPassesOverAFasterSumInF16) {
  const Json plan = daemon_.Tune("gemm f16:16x32 f16:32x16:1x32 f16:16 epilogue=bias_gelu");
  EXPECT_THAT(plan["variant"].get<std::string>(), StartsWith("cublas/p0-e1-x1-m4-a1-t0-k4-r2-"));
  EXPECT_EQ(plan["sku"]["layout"], "LAYOUT_RCR");
  EXPECT_EQ(plan["sku"]["epilogue"], "EPILOGUE_BIAS_GELU");
  EXPECT_EQ(plan["sku"]["aux_element"], "ELEMENT_F16");
  EXPECT_EQ(plan["sku"]["precision_guarantee"]["accumulator"], "ELEMENT_F32");
}

TEST_F(Contracts, AMisalignedGemmIsStagedForTheFastKernels) {
  const Json staged =
      daemon_.Ask("plan gemm f16:16x32 f16:32x41:1x32 --variant cublas/p1-e0-x1-m8192");
  ASSERT_EQ(staged["steps"].size(), 3);
  EXPECT_EQ(staged["steps"][0]["matmul"]["n"], "40");
  EXPECT_EQ(staged["steps"][0]["matmul"]["out"]["alignment"], 16);
}

}  // namespace
}  // namespace skud::test
