#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/daemon.h"

// What becomes of the CPU's decisions when the release, the compiler or the target changes.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr char kOldWinner[] = "permute f32:64x48 dims=1,0";

// Imports what 0.1.0 tuned and pinned, as if it had done so on this CPU.
Exit ImportOldPlans(const Daemon& daemon) {
  const DeviceInfo cpu = DescribeCpu();
  const std::string plans =
      absl::StrReplaceAll(Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/cpu_plans.jsonl"),
                          {{"AMD EPYC (2 threads)", cpu.model}, {"x86_64", Name(cpu.arch)}});
  return daemon.Ctl("import " + daemon.folder.Write("plans.jsonl", plans));
}

TEST(Upgrade, KeepsPinsToLoopsAndTunesTheRestAfresh) {
  const Daemon daemon;
  ASSERT_EQ(ImportOldPlans(daemon).out, "5 added, 0 replaced, 0 unchanged, 0 skipped\n");
  for (const auto& [problem, variant] :
       {std::pair("flip u8:30x40 dims=1", "loop/t2-b16"), std::pair("exp f32:100", "loop/t1-b0")}) {
    const Json plan = daemon.Tune(problem);
    EXPECT_EQ(plan["variant"], variant);
    EXPECT_EQ(plan["source"], "PLAN_SOURCE_PINNED");
  }
  EXPECT_THAT(daemon.Ask(std::string("plan ") + kOldWinner)["variant"], StartsWith("transpose/"));
  EXPECT_THAT(daemon.Tune(kOldWinner)["variant"], StartsWith("transpose/"));
}

TEST(Upgrade, AFrozenNodeVerifiesAndServesItsOldPlanSet) {
  const Daemon frozen("skud", {"--frozen"});
  EXPECT_EQ(ImportOldPlans(frozen).err, "");
  EXPECT_EQ(frozen.Count("workers"), 0);
  for (const char* problem :
       {kOldWinner, "gelu f32:1000", "sum f32:8x300 dims=1 bit_stable=true"}) {
    const Json plan = frozen.Tune(problem);
    EXPECT_THAT(plan["variant"], StartsWith("loop/"));
    EXPECT_EQ(plan["source"], "PLAN_SOURCE_FLEET");
  }
  EXPECT_EQ(frozen.Count("workers"), 1);
  EXPECT_EQ(frozen.Count("tunings_finished"), 0);
}

// As 0.1.0 exports it, with N and K exactly.
constexpr char kBatched[] = "gemm f32:3x5x12 f32:3x12x20";
std::string OldBatched(const Daemon& daemon, const std::string& environment) {
  const DeviceInfo cpu = DescribeCpu();
  const Json line{{"key", absl::StrCat("gemm/gemm/f32,rrr,identity/", Name(cpu.arch), "|",
                                       cpu.model, "|default|i32, gemm ra ra a|4x8x20x12")},
                  {"variant", "loop/t1-b0"},
                  {"problem", kBatched},
                  {"op", 0},
                  {"backend", "cpu"},
                  {"math_precision", "f32"},
                  {"accumulator", "f32"},
                  {"bit_stable_on_same_hardware", true},
                  {"deterministic", true},
                  {"workspace_bytes", 0},
                  {"provisional", false},
                  {"kernels", environment},
                  {"compiler", environment}};
  return daemon.folder.Write("old.jsonl", R"({"format":"skud plan set","version":1})"
                                          "\n" +
                                              line.dump() + "\n");
}

TEST(Upgrade, APinOfABatchedGemmHoldsUnderItsExactKey) {
  const Daemon daemon;
  const std::string problem = kBatched;
  EXPECT_THAT(daemon.Tune(problem)["key"], testing::EndsWith("|4x16x64x64"));
  EXPECT_NE(daemon.Ask("plan " + problem)["variant"], "loop/t1-b0");
  ASSERT_EQ(daemon.Ctl("import " + OldBatched(daemon, "*")).out,
            "1 added, 0 replaced, 0 unchanged, 0 skipped\n");
  EXPECT_EQ(daemon.Ask("plan " + problem)["variant"], "loop/t1-b0");
  EXPECT_EQ(daemon.Ask("plan gemm f32:3x5x12 f32:3x12x24")["source"], "PLAN_SOURCE_CACHE");

  const std::string other = daemon.Ask("variants " + problem)["variants"][0]["variant"];
  daemon.Ask("pin " + problem + " --variant " + other);
  EXPECT_EQ(daemon.Ask("plan " + problem)["variant"], other);
  EXPECT_EQ(daemon.Ctl("forget --pinned " + problem).out, "forgot 1 pin\n");
  EXPECT_EQ(daemon.Ask("plan " + problem)["source"], "PLAN_SOURCE_CACHE");
}

TEST(Upgrade, AFrozenNodeServesABatchedGemmFromItsExactKey) {
  const Daemon frozen("skud", {"--frozen"});
  EXPECT_EQ(frozen.Ctl("import " + OldBatched(frozen, "old")).err, "");
  EXPECT_EQ(frozen.Tune(kBatched)["variant"], "loop/t1-b0");
}

TEST(Upgrade, AnotherCompilerOrTargetIsAMissUnlessTheNodeIsFrozen) {
  Daemon daemon;
  const Json winner = daemon.Tune(kOldWinner)["variant"];
  Words changes{"SKUD_CXX=clang++"};
  if (TargetNamed("avx2")) changes.emplace_back("SKUD_CPU_ISA=generic");
  for (const std::string& change : changes) {
    daemon.settings = {"CUDA_VISIBLE_DEVICES=", change};
    daemon.flags = {};
    daemon.Restart();
    EXPECT_THAT(daemon.Ctl(std::string("plan ") + kOldWinner + " on_miss=fail").err,
                HasSubstr("is not tuned"));
    daemon.flags = {"--frozen"};
    daemon.Restart();
    EXPECT_EQ(daemon.Tune(kOldWinner)["variant"], winner);
  }
}

}  // namespace
}  // namespace skud::test
