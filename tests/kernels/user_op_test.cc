#include "kernels/user/user_op.h"

#include <gmock/gmock.h>

#include "core/base/status.h"
#include "kernels/ops.h"
#include "kernels/user/hard_cases.h"
#include "runtime/cuda/nvrtc.h"
#include "tests/support/definitions.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Shared = std::shared_ptr<const UserOp>;

absl::StatusOr<Shared> Read(const std::string& toml) {
  SKUD_ASSIGN_OR_RETURN(SourceFiles files, ReadDefinitionFiles(toml));
  return UserOp::Make({std::move(files)});
}

absl::StatusOr<Shared> Twice(const Edits& edits = {}) {
  return Read(WriteTwice(TempFolder(), edits));
}

absl::StatusOr<Task> TaskFor(const Shared& op, const std::string& problem) {
  return MakeTask(op, Ok(ParseProblem(problem)), PretendGpu());
}

std::string WhyNot(const auto& result) { return std::string(result.status().message()); }

TEST(Definitions, NameTheLineAndKeyOfAMistake) {
  const std::pair<Edits, const char*> cases[] = {
      {{{"\"twice\"", "twice"}}, "twice.toml:1: name: "},
      {{{"\"twice\"", "\"tw;ce\""}}, "twice.toml:1: name: \"tw;ce\" is not a name"},
      {{{"operands", "operand"}},
       "twice.toml:2: operand: unknown key \"operand\"; did you mean operands"},
      {{{"operands = [\"f32[N]", "operands = [\"f33[N]"}},
       "twice.toml:2: operands: unknown element"},
      {{{"operands = [\"f32[N]", "operands = [\"f32[N+1]"}},
       "twice.toml:2: operands: N is never an extent"},
      {{{"outputs = [\"f32[N]", "outputs = [\"f32[M]"}}, "twice.toml:3: outputs: at character 2"},
      {{{"[cpu]", "tolerance = -1\n[cpu]"}}, "twice.toml:5: tolerance: "},
      {{{"twice.cc", "absent.cc"}}, "twice.toml:6: cpu.source: "},
      {{{"[0, 1]", "[]"}}, "twice.toml:7: cpu.parameters.MODE: expected at least one"},
      {{{"[0, 1]", "[1, 1]"}}, "cpu.parameters.MODE: 1 is listed twice"},
      {{{"[0, 1]", "[\"0\\n#include <x>\"]"}}, "is not a finite number or one word"},
      {{{"MODE", "N"}}, "cpu.parameters.N: N is already"},
      {{{"tasks = \"ceil(N / RUN)\"", ""}}, "twice.toml:5: cpu.tasks: it is missing"},
      {{{"N / RUN", "N / BX"}}, "twice.toml:8: cpu.tasks: at character 10"},
      {{{"grid = [2,", "grid = [2, 2,"}},
       "twice.toml:13: cuda.grid: 4 values are over the limit of 3"}};
  for (const auto& [edits, words] : cases) EXPECT_THAT(WhyNot(Twice(edits)), HasSubstr(words));
}

TEST(Definitions, AreNamedByAllTheirTextHoweverItWasSaved) {
  const std::string plain = Ok(Twice())->sha256;
  EXPECT_EQ(Ok(Twice({{"\n", "\r\n"}, {"name =", "\xEF\xBB\xBFname ="}}))->sha256, plain);
  EXPECT_NE(Ok(Twice({{"kFactor = 2", "kFactor = 2.0"}}))->sha256, plain);
  EXPECT_THAT(WhyNot(Twice({{"extern", std::string("e\0x\0", 4)}})), HasSubstr("save it as UTF-8"));
}

TEST(UserOps, BindTheirSymbolsAndRefuseWhatDoesNotFit) {
  const Shared op = Ok(Read(ExampleDefinition("stencil")));
  const Task task = Ok(TaskFor(op, "stencil f32:100x300 f32:5x5"));
  EXPECT_EQ(ToString(task.call.view(2)), "f32:96x296");
  EXPECT_THAT(task.key.extents, ElementsAre(128, 512, 8));
  EXPECT_TRUE(Ok(TaskFor(op, "stencil f32:4x300 f32:5x5")).is_empty());
  for (const auto& [operands, words] :
       {std::pair("f32:9x9", "takes 2 operands"), std::pair("f16:9x9 f32:3x3", "must be f32[H,W]"),
        std::pair("f32:9x9 f32:3x4", "f32[K,K] is 3x3"),
        std::pair("f32:9x9:1x9 f32:3x3", "row-major"),
        std::pair("f32:2x9 f32:5x5",
                  "with H=2, W=9, K=5: f32[H-K+1,W-K+1] would have an extent of -2"),
        std::pair("f32:9x9 f32:3x3 dim=0", "dim")})
    EXPECT_THAT(WhyNot(TaskFor(op, absl::StrCat("stencil ", operands))), HasSubstr(words));
}

TEST(UserOps, ShareAKeyOnlyWhereTheSameConfigurationsAreLegal) {
  const Shared op = Ok(Twice({{"block =", "restrictions = [\"N % BX == 0\"]\nblock ="}}));
  const auto task = [&](const char* operand) {
    return Ok(TaskFor(op, absl::StrCat("twice ", operand)));
  };
  EXPECT_EQ(task("f32:1000").key, task("f32:600").key);
  EXPECT_NE(task("f32:1000").key, task("f32:1002").key);
  EXPECT_NE(task("f32:1000").key, task("f32:1000+1").key);
  EXPECT_EQ(Ok(Catalog().Candidates(task("f32:1000"))).size(), 2);
  EXPECT_EQ(Ok(Catalog().Candidates(task("f32:1002")))[0].name(), "user/BX=2,BZ=2");
  EXPECT_FALSE(Catalog().Find(task("f32:1002"), Ok(ParseVariant("user/BX=4,BZ=2"))).ok());
  EXPECT_EQ(Ok(Catalog().Find(task("f32:1000"), Ok(ParseVariant("user/BZ=2,BX=4")))).name(),
            "user/BX=4,BZ=2");
  EXPECT_THAT(WhyNot(Catalog().Candidates(task("f32:1001"))),
              HasSubstr("not so that \"N % BX == 0\""));
  EXPECT_THAT(WhyNot(Catalog().Candidates(task("f32:9000000"))), HasSubstr("from 1 to 65535"));
  for (const Task& sibling : SiblingsAcrossTheKey(task("f32:1024")))
    EXPECT_EQ(SymbolsOf(sibling.call)[0] % 4, 0);
  EXPECT_EQ(SiblingsAcrossTheKey(task("f32:1024")).size(), 2);
}

TEST(UserOps, AreVerifiedAtTheCornersOfTheirKeyAndOnOddSizesThatDiffer) {
  const Task task =
      Ok(TaskFor(Ok(Read(ExampleDefinition("distances"))), "distances f32:200x50 f32:200x50"));
  std::vector<Dims> sizes;
  for (const Task& sibling : SiblingsAcrossTheKey(task)) sizes.push_back(SymbolsOf(sibling.call));
  EXPECT_THAT(sizes, testing::UnorderedElementsAre(Dims{129, 33, 131}, Dims{199, 49, 201},
                                                   Dims{255, 63, 253}, Dims{256, 64, 256},
                                                   Dims{256, 33, 129}, Dims{129, 64, 129},
                                                   Dims{129, 33, 256}, Dims{129, 33, 129}));
}

TEST(UserOps, CompileWithTheRealNvrtcWhichReportsTheUsersOwnLines) {
  const absl::StatusOr<Nvrtc> nvrtc = Nvrtc::Load(13000);
  if (!nvrtc.ok()) GTEST_SKIP() << nvrtc.status();
  const auto compile = [&](const Shared& op, const char* problem) {
    const KernelSource source =
        Ok(Catalog().Candidates(Ok(TaskFor(op, problem)), 1))[0].recipe.sources.begin()->second;
    return WhyNot(
        nvrtc->Compile(source.text, source.headers->headers, Arch::kSm90a, source.dialect));
  };
  EXPECT_EQ(compile(Ok(Read(ExampleDefinition("stencil"))), "stencil f32:9x9 f32:3x3"), "");
  EXPECT_EQ(compile(Ok(Read(ExampleDefinition("distances"))), "distances f32:9x9 f32:9x9"), "");
  const char* const headers =
      "#pragma once\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <math.h>\n";
  EXPECT_EQ(compile(Ok(Twice({{"#pragma once\n", headers},
                              {"kFactor * x[i]", "fminf(INFINITY, __half2float(x[i]))"}})),
                    "twice f32:9"),
            "");
  const char* const more =
      "#pragma once\n#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n"
      "#include <cuda_pipeline.h>\n#include <cuda/std/cstdint>\n#include <mma.h>\n"
      "#include <cmath>\n#include <algorithm>\n#include <limits>\n#include <type_traits>\n";
  EXPECT_EQ(compile(Ok(Twice({{"#pragma once\n", more},
                              {"if (i < n)",
                               "cooperative_groups::this_thread_block().sync();"
                               "__pipeline_commit();"
                               "static_assert(std::is_same_v<decltype(std::sqrt(1.f)), float>);"
                               "if (i < min(n, 1L << 40))"},
                              {"kFactor * x[i]",
                               "std::min<float>(std::sqrt(x[i]) * M_PI, "
                               "std::numeric_limits<float>::max()) + std::isnan(x[i])"}})),
                    "twice f32:9"),
            "");
  EXPECT_THAT(compile(Ok(Twice({{"(i < n)", "(i < m)"}})), "twice f32:9"),
              testing::AllOf(HasSubstr("twice.cu(5): error"), testing::Not(HasSubstr("kFactor"))));
  EXPECT_THAT(compile(Ok(Twice({{"int64_t n)", "int64_t n, int more)"}})), "twice f32:9"),
              HasSubstr("twice must take 2 pointers, and then as 64-bit integers N"));
}

TEST(UserOps, AHugeSpaceWithFewLegalPointsTakesBoundedEffort) {
  Space space{"user", std::vector(32, Space::Parameter{"P", std::vector<double>(1024)})};
  int64_t tried = 0;
  for (size_t p = 0; p < space.parameters.size(); ++p)
    space.restrictions.push_back(
        {p + 1, [&, p](const Point& at) { return ++tried && at[p] == 7; }});
  EXPECT_THAT(space.Guesses(8), ElementsAre(Point(32, 7)));
  EXPECT_LT(tried, 1'000'000);
}

}  // namespace
}  // namespace skud::test
