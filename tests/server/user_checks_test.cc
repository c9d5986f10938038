#include <gmock/gmock.h>
#include <sched.h>

#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/definitions.h"
#include "tests/support/results.h"

// A user's kernel is served only where it has been checked, and only to those who mean it.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Floats = std::vector<float>;

const std::string kLoop =
    "for (long i = begin * RUN; i < end * RUN && i < n; ++i) y[i] = kFactor * x[i];";
const std::string kOwnShare = "for (long i = begin * RUN; i < end * RUN && i < n; ++i) ";

class UserChecks : public testing::Test {
 protected:
  std::string Define(Edits edits) const {
    edits.emplace_back("[0, 1]", "[0]");
    return daemon_.Ask("define " + WriteTwice(folder_, edits))["definitions"][0]["sha256"];
  }

  // Why its one configuration is refused, or nothing.
  std::string WhyNot(const Edits& edits, const std::string& problem = "twice f32:600") const {
    Define(edits);
    return daemon_.Ctl("plan --variant user/MODE=0,RUN=16 " + problem).err;
  }

  float OfOne(const std::string& problem = "twice f32:1") const {
    Floats y(1);
    Ok(client_.Execute({{problem, {Storage::In(Floats{1}), Storage::Out(y)}}}));
    return y[0];
  }

  const TempFolder folder_;
  Daemon daemon_{"skud", {"--retry-delay", "1000"}, {"CPATH=" + folder_ / "include"}};
  const Client client_ = Ok(Client::Connect({.address = daemon_.address}));
};

TEST_F(UserChecks, CoverTheEndsOfTheKey) {
  EXPECT_THAT(WhyNot({{"&& i < n", "&& i < n && i < 768"}}), HasSubstr("on twice f32:102"));
  EXPECT_THAT(WhyNot({{kMischief, "if (n == 1024) y[0] = 7;"}}), HasSubstr("on twice f32:1024"));
  EXPECT_THAT(WhyNot({{kMischief, "if (n < 514) y[0] = 7;"}}), HasSubstr("on twice f32:513"));
}

TEST_F(UserChecks, CoverEachNewShapeOnce) {
  Define({{kMischief, "if (n == 777) y[0] = 7;"}});
  daemon_.Tune("twice f32:600");
  EXPECT_EQ(daemon_.Ask("plan twice f32:700")["source"], "PLAN_SOURCE_CACHE");
  EXPECT_THAT(daemon_.Ctl("plan twice f32:777").err, HasSubstr("on twice f32:777"));
}

TEST_F(UserChecks, CoverSpecialValuesUnlessARangeLeavesThemOut) {
  const std::pair<std::string, const char*> cases[] = {
      {"x[i] / __builtin_fabsf(x[i]) * __builtin_fabsf(x[i]) * 2", "with zeros"},
      {"3 * (double)x[i] - x[i]", "with infinities"},
      {"(x[i] == x[i] ? 2 * x[i] : 0)", "with NaN"}};
  for (const auto& [formula, cause] : cases) {
    EXPECT_THAT(WhyNot({{"kFactor * x[i]", formula}}), HasSubstr(cause));
    EXPECT_EQ(WhyNot({{"kFactor * x[i]", formula},
                      {"operands = [\"f32[N]", "operands = [\"f32[N] from 1 to 2"}}),
              "");
  }
}

TEST_F(UserChecks, CoverTheLeastAlignment) {
  for (const std::string is_skewed : {"(long)x % 32", "(long)x % 32 == 0 && (long)y % 32"})
    EXPECT_THAT(WhyNot({{kMischief, "if (" + is_skewed + ") y[0] = 7;"}}), HasSubstr("as wrong"));
}

TEST_F(UserChecks, CoverSeveralThreadsEvenOnOneCore) {
  daemon_.launcher.insert(daemon_.launcher.begin(),
                          {"taskset", "-c", std::to_string(sched_getcpu())});
  daemon_.Restart();
  const std::string shares_a_buffer =
      "static volatile float held;" + kOwnShare +
      "{ held = x[i]; for (int j = 0; j < 99; ++j) asm volatile(\"\"); y[i] = 2 * held; }";
  const std::string needs_an_order =
      "if (begin == 0) for (long i = 0; i < n; ++i) y[i] = 0;" + kOwnShare + "y[i] += 2 * x[i];";
  for (const std::string& body : {shares_a_buffer, needs_an_order})
    EXPECT_THAT(WhyNot({{kLoop, body}}), HasSubstr("when threads share its tasks"));
}

TEST_F(UserChecks, AreMetAgainByAWinnerOfAnEarlierRelease) {
  const std::string broken = folder_ / "broken";
  Define({{"<stdlib.h>", "<unistd.h>"},
          {kMischief, "if (access(\"" + broken + "\", F_OK) == 0) y[0] = 7;"}});
  daemon_.Tune("twice f32:64");
  folder_.Write("broken", "");
  daemon_.Restart();
  EXPECT_EQ(daemon_.Ctl("plan twice f32:64").err, "");
  daemon_.Stop();
  Process({"sqlite3", daemon_.database, "UPDATE decisions SET driver = 'none'"}).Wait();
  daemon_.Start();
  EXPECT_THAT(daemon_.Ctl("plan twice f32:64").err, HasSubstr("as wrong"));
}

TEST_F(UserChecks, AStatedRangeOfIntegersIsEnforced) {
  Define({{"operands = [\"f32[N]\"]", "operands = [\"f32[N]\", \"i32[N] from 1 to N\"]"},
          {"float* y", "const int* at, float* y"},
          {"x[i]", "x[at[i] - 1]"}});
  const std::string problem = "twice f32:4 i32:4 on_miss=default";
  const LoadedPlan plan = Ok(client_.LoadForCpu(problem));
  Floats x{1, 2, 3, 4};
  Floats y(4);
  std::vector<int32_t> at{4, 3, 2, 1};
  const std::array<void*, 3> pointers{x.data(), at.data(), y.data()};
  ASSERT_TRUE(plan.Launch(pointers, nullptr).ok());
  EXPECT_EQ(y, (Floats{8, 6, 4, 2}));
  for (const int32_t bad : {0, 5}) {
    at[2] = bad;
    EXPECT_EQ(plan.Launch(pointers, nullptr).code(), StatusCode::kOutOfRange);
    EXPECT_THAT(client_.Execute({{problem, {Storage::In(x), Storage::In(at), Storage::Out(y)}}})
                    .status()
                    .message(),
                HasSubstr("at [2] is out of range 1 to 4"));
  }
}

TEST_F(UserChecks, AProcessKeepsItsOwnDefinition) {
  const DefinedOp own = Ok(client_.Define(WriteTwice(folder_)));
  const std::string other = Define({{"kFactor = 2", "kFactor = 3"}, {"x[i] + x[i]", "3 * x[i]"}});
  EXPECT_EQ(OfOne(), 2);
  EXPECT_EQ(Ok(client_.Definitions())[0].sha256, own.sha256);
  daemon_.Restart();
  EXPECT_EQ(OfOne("twice f32:1 on_miss=wait"), 2);
  EXPECT_EQ(daemon_.Ask("plan twice f32:1")["environment"]["kernels"], other);
}

TEST_F(UserChecks, AnEditedHeaderMakesAnotherDefinition) {
  std::filesystem::create_directory(folder_ / "include");
  const Edits edits{
      {"<stdlib.h>", "<outer.h>"},
      {"extern \"C\" void reference", "#include <outer.h>\nextern \"C\" void reference"},
      {"kFactor * x[i]", "FACTOR * x[i]"},
      {"x[i] + x[i]", "FACTOR * x[i]"}};
  folder_.Write("include/outer.h", "#include <inner.h>\n");
  folder_.Write("include/inner.h", "#define FACTOR 2\n");
  const std::string before = Define(edits);
  EXPECT_EQ(OfOne(), 2);
  folder_.Write("include/inner.h", "#define FACTOR 5\n");
  const std::string after = Define(edits);
  EXPECT_NE(after, before);
  EXPECT_EQ(OfOne(), 5);
  daemon_.Restart();
  EXPECT_EQ(Ok(client_.Definitions())[0].sha256, after);
}

TEST_F(UserChecks, WhatAKernelPrintsReachesNoLog) {
  Define({{"<stdlib.h>", "<unistd.h>"}, {kMischief, "write(2, \"chatter\", 7);"}});
  EXPECT_EQ(OfOne("twice f32:1 on_miss=wait"), 2);
  EXPECT_THAT(daemon_.process().err(), Not(HasSubstr("chatter")));
}

}  // namespace
}  // namespace skud::test
