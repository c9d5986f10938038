#include <gmock/gmock.h>

#include "absl/strings/str_replace.h"
#include "runtime/cpu_discovery.h"
#include "tests/support/daemon.h"

// What becomes of the CPU's decisions when the release, the compiler or the target changes.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr char kTuned[] = "permute f32:64x48 dims=1,0";

// Imports what 0.1.0 tuned and pinned, as if it had done so on this CPU.
Exit ImportOldPlans(const Daemon& daemon) {
  const DeviceInfo cpu = DescribeCpu();
  const std::string plans =
      absl::StrReplaceAll(Slurp(SKUD_FIXTURES "/0.1.0/cpu_plans.jsonl"),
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
  EXPECT_THAT(daemon.Ask(std::string("plan ") + kTuned)["variant"], StartsWith("transpose/"));
  EXPECT_THAT(daemon.Tune(kTuned)["variant"], StartsWith("transpose/"));
}

TEST(Upgrade, AFrozenNodeVerifiesAndServesItsOldPlanSet) {
  const Daemon frozen("skud", {"--frozen"});
  EXPECT_EQ(ImportOldPlans(frozen).err, "");
  EXPECT_EQ(frozen.Count("workers"), 0);
  for (const char* problem : {kTuned, "gelu f32:1000", "sum f32:8x300 dims=1 bit_stable=true"}) {
    const Json plan = frozen.Tune(problem);
    EXPECT_THAT(plan["variant"], StartsWith("loop/"));
    EXPECT_EQ(plan["source"], "PLAN_SOURCE_FLEET");
  }
  EXPECT_EQ(frozen.Count("workers"), 1);
  EXPECT_EQ(frozen.Count("tunings_finished"), 0);
}

TEST(Upgrade, AnotherCompilerOrTargetIsAMissUnlessTheNodeIsFrozen) {
  Daemon daemon;
  const Json winner = daemon.Tune(kTuned)["variant"];
  Words changes{"SKUD_CXX=clang++"};
  if (TargetNamed("avx2")) changes.emplace_back("SKUD_CPU_ISA=generic");
  for (const std::string& change : changes) {
    daemon.settings = {"CUDA_VISIBLE_DEVICES=", change};
    daemon.flags = {};
    daemon.Restart();
    EXPECT_THAT(daemon.Ctl(std::string("plan ") + kTuned + " on_miss=fail").err,
                HasSubstr("is not tuned"));
    daemon.flags = {"--frozen"};
    daemon.Restart();
    EXPECT_EQ(daemon.Tune(kTuned)["variant"], winner);
  }
}

}  // namespace
}  // namespace skud::test
