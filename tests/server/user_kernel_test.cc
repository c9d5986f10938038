#include <gmock/gmock.h>
#include <unistd.h>

#include <numeric>
#include <regex>

#include "skud/client.h"
#include "tests/support/definitions.h"
#include "tests/support/fleet.h"
#include "tests/support/results.h"

// Users' own kernels on the CPU, in real daemons.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Floats = std::vector<float>;

const std::string kTwice = "twice f32:64";
const std::string kModes = "[0, 1]";

// Mode 0 is slow, and each later one quicker, up to 9.
const Edits kSlope{{kModes, "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"},
                   {kMischief, "for (int i = 0; i < (9000 >> MODE); ++i) asm volatile(\"\");"}};

class UserKernels : public testing::Test {
 protected:
  std::string Define(const Edits& edits = {}) const {
    return daemon_.Ask("define " + WriteTwice(folder_, edits))["definitions"][0]["sha256"];
  }

  Client Connect() const { return Ok(Client::Connect({.address = daemon_.address})); }

  // The error, or nothing if the results are right.
  std::string Execute(float first) const {
    Floats x(64);
    std::iota(x.begin(), x.end(), first);
    Floats y(64);
    const auto plans = Connect().Execute({{kTwice, {Storage::In(x), Storage::Out(y)}}},
                                         {.timeout = std::chrono::seconds(first < 0 ? 1 : 60)});
    if (!plans.ok()) return plans.status().message();
    return y[0] == 2 * x[0] && y[63] == 2 * x[63] ? "" : "wrong";
  }

  const TempFolder folder_;
  Daemon daemon_{"skud",
                 {"--hang-timeout", "0.5", "--scratch", "64MiB", "--retry-delay", "1000"},
                 {"SKUD_FLEET=", "A_SECRET=1"}};
};

TEST_F(UserKernels, AreTunedLaunchedKeptEditedAndRemoved) {
  const Client client = Connect();
  const DefinedOp op = Ok(client.Define(WriteTwice(folder_, kSlope)));
  EXPECT_EQ(op.usage, "f32[N] -> f32[N]");
  const Plan tuned = Ok(client.TuneWithin({.trials = 4}, {kTwice}))[0];
  EXPECT_EQ(tuned.sku().category, Category::kUser);
  EXPECT_NE(tuned.variant(), "user/MODE=0,RUN=16");
  EXPECT_EQ(daemon_.Ask("explain " + kTwice)["trials"].size(), 4);
  EXPECT_EQ(Execute(1), "");
  Floats x(61, 3);
  Floats y(61);
  ASSERT_TRUE(Ok(client.LoadForCpu("twice f32:61", {.on_miss = OnMiss::kDefault}))
                  .Launch(std::vector<void*>{x.data(), y.data()}, nullptr)
                  .ok());
  EXPECT_EQ(y, Floats(61, 6));

  daemon_.Restart(SIGKILL);
  const Json kept = daemon_.Ask("plan twice f32:33");
  EXPECT_EQ(kept["source"], "PLAN_SOURCE_CACHE");
  EXPECT_EQ(kept["environment"]["kernels"], op.sha256);
  EXPECT_THAT(daemon_.Ctl("definitions twice").out, HasSubstr("==> factor.h <==\n#pragma once"));
  EXPECT_THAT(daemon_.Ctl("ops").out, HasSubstr("f32[N] -> f32[N]"));

  Edits edited = kSlope;
  edited.emplace_back("kFactor = 2", "kFactor = 1 + 1");
  EXPECT_NE(Define(edited), op.sha256);
  const Json hinted = daemon_.Ask("plan twice f32:33");
  EXPECT_EQ(hinted["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_EQ(hinted["variant"], tuned.variant());

  EXPECT_TRUE(client.Undefine("twice").ok());
  daemon_.Restart();
  EXPECT_THAT(Ok(client.Definitions()), testing::IsEmpty());
  EXPECT_EQ(daemon_.Ctl("plan " + kTwice).status, 2);
  EXPECT_NE(daemon_.Ask("forget --op twice")["forgotten"], "0");
  EXPECT_THAT(daemon_.Ctl("define " + WriteTwice(folder_, {{"\"twice\"", "\"neg\""}})).err,
              HasSubstr("twice.toml:1: name: neg is a built-in op"));
}

TEST_F(UserKernels, ThatGoWrongAreDataInExplainT4AndTheReport) {
  const std::vector<std::array<const char*, 3>> modes{
      {"undeclared();", "UNBUILT", "twice.cc:7:"},
      {"y[n - 1] *= 1.001f;", "WRONG", "element [63] of output 0"},
      {"__builtin_memset(y, 0xFF, 4);", "WRONG", "element [0] of output 0 was not written"},
      {"y[n] = 0;", "WRONG", "wrote outside output 0, at byte 256"},
      {"const_cast<float*>(x)[-1] = 0;", "WRONG", "wrote to operand 0"},
      {"if (end * RUN >= n) y[n - 1] += x[n] * 1e-20f;", "WRONG", "of output 0"},
      {"if (n % 2) y[n - 1] = 0;", "WRONG", "(on twice f32:33, "},
      {"*(volatile int*)8 = 0;", "FAULTED", "twice"},
      {"for (;;) asm volatile(\"\");", "HUNG", "did not finish"},
      {"*(volatile char*)malloc(3L << 30) = 0;", "FAULTED", "twice"},
      {"if (getenv(\"A_SECRET\") || getenv(\"SKUD_FLEET\")) abort();", "TIMED", ""}};
  std::string mischief = "#if MODE == 0\n";
  for (size_t i = 0; i < modes.size(); ++i)
    mischief += "#elif MODE == " + std::to_string(i + 1) + "\n" + modes[i][0] + "\n";
  Define({{kModes, "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]"},
          {"RUN = [16]", "RUN = [64]"},
          {kMischief, mischief + "#endif"}});
  const Json trials = daemon_.Ask("explain " + kTwice)["trials"];
  ASSERT_EQ(trials.size(), 16);
  for (const Json& trial : trials) {
    const size_t mode = std::stoul(trial["variant"].get<std::string>().substr(10));
    if (mode == 0 || mode > modes.size()) continue;
    EXPECT_EQ(trial["outcome"], std::string("OUTCOME_") + modes[mode - 1][1]) << trial;
    EXPECT_THAT(trial["detail"].get<std::string>(), HasSubstr(modes[mode - 1][2]));
  }
  EXPECT_THAT(daemon_.Ctl("explain " + kTwice).out,
              testing::ContainsRegex("unbuilt .*twice.cc:7:.*undeclared"));
  EXPECT_THAT(daemon_.Ctl("plan --variant user/MODE=2,RUN=64 " + kTwice).err,
              HasSubstr("rejected as wrong"));

  const Json t4 = Json::parse(daemon_.Ctl("explain --format t4 " + kTwice).out);
  std::map<int, std::string> invalidities;
  for (const Json& result : t4["results"])
    invalidities[result["configuration"]["MODE"]] = result["invalidity"];
  EXPECT_THAT(
      invalidities,
      testing::IsSupersetOf(std::map<int, std::string>{
          {0, "correct"}, {1, "compile"}, {2, "correctness"}, {8, "runtime"}, {9, "timeout"}}));
  EXPECT_DOUBLE_EQ(t4["results"][0]["measurements"][0]["value"],
                   trials[0]["time_us"].get<double>() / 1e3);

  const std::string html = daemon_.Ctl("report -o -").out;
  const std::regex cross("class=\"failed\"");
  EXPECT_EQ(std::distance(std::sregex_iterator(html.begin(), html.end(), cross), {}), 10);
  EXPECT_THAT(html, HasSubstr("Which parameters mattered"));
}

TEST_F(UserKernels, SayWhatIsWrongWithTheWholeDefinition) {
  const auto why_not = [&](const Edits& edits) {
    Define(edits);
    return daemon_.Ctl("tune " + kTwice).err;
  };
  EXPECT_THAT(why_not({{"x[i] + x[i]", "x[i] +"}}), HasSubstr("reference.cc:2:"));
  EXPECT_THAT(why_not({{"x[i] + x[i]", "x[i << 40]"}}), HasSubstr("the reference faulted"));
  EXPECT_THAT(why_not({{"x[i] + x[i]", "__builtin_logf(x[i] - 5)"}}),
              HasSubstr("give its operands a range"));
  EXPECT_THAT(why_not({{"long begin, long end) {", "long end) { long begin = 0;"}}),
              HasSubstr("twice must take 2 pointers"));
  EXPECT_THAT(why_not({{"kFactor = 2", "kFactor = 3"}}), HasSubstr("every candidate was rejected"));
  EXPECT_THAT(daemon_.Ctl("plan " + kTwice).err, HasSubstr("rejected as wrong"));
}

TEST_F(UserKernels, TakeIntegersAndStatedRanges) {
  Define({{"operands = [\"f32[N]\"]",
           "operands = [\"f32[N] from 1 to 2\", \"i32[N] from 0 to N - 1\"]"},
          {"float* y", "const int* at, float* y"},
          {"x[i] + x[i]", "__builtin_logf(x[at[i]] - 0.5f)"},
          {"kFactor * x[i]", "x[i] < 1 || at[i] >= n ? 9 : __builtin_logf(x[at[i]] - 0.5f)"}});
  EXPECT_EQ(daemon_.Ctl("plan twice f32:99 i32:99").err, "");
}

TEST_F(UserKernels, NeverRunInTheDaemonEvenForExecute) {
  Define({{kModes, "[0]"},
          {kMischief, "if (x[0] > 9) abort(); while (x[0] < -9) asm volatile(\"\");"}});
  daemon_.Tune(kTwice);
  EXPECT_THAT(Execute(10), HasSubstr("its kernel faulted"));
  EXPECT_NE(Execute(-10), "");
  EXPECT_TRUE(Eventually([&] { return ChildrenOf(daemon_.process().pid()).empty(); }));
  EXPECT_EQ(Execute(1), "");
  EXPECT_THAT(Slurp("/proc/" + std::to_string(daemon_.process().pid()) + "/maps"),
              Not(HasSubstr("skud-kernel")));
}

TEST_F(UserKernels, ResumeFromTheirStoredTrials) {
  const std::string gate = folder_ / "gate";
  Define({{kModes, "[0, 1, 2, 3, 4, 5]"},
          {"<stdlib.h>", "<unistd.h>"},
          {kMischief, "while (MODE > 0 && access(\"" + gate + "\", F_OK) != 0) usleep(1000);"}});
  daemon_.flags = {};
  daemon_.Restart();
  const auto tuning = daemon_.Begin("tune " + kTwice);
  ASSERT_TRUE(Eventually([&] {
    return daemon_.AwaitJob("TUNING")["note"].get<std::string>().starts_with("trial 1 of 6");
  }));
  daemon_.Restart(SIGKILL);
  const auto stored = [&] {
    return Process({"sqlite3", daemon_.database, "SELECT variant FROM searches"}).Wait().out;
  };
  EXPECT_EQ(stored(), "user/MODE=0,RUN=16\n");
  folder_.Write("gate", "");
  EXPECT_EQ(daemon_.Ask("explain " + kTwice)["trials"].size(), 6);
  EXPECT_THAT(daemon_.process().err(), HasSubstr("after 1 trials"));
  EXPECT_EQ(stored(), "");
}

TEST_F(UserKernels, AreDefinedOnlyByTheOwnerOverAUnixSocket) {
  const std::string toml = WriteTwice(folder_);
  daemon_.address = "127.0.0.1:0";
  daemon_.Restart();
  const Client by_port =
      Ok(Client::Connect({.address = "127.0.0.1:" + daemon_.PortAfter("127.0.0.1:")}));
  EXPECT_EQ(by_port.Define(toml).status().code(), StatusCode::kPermissionDenied);
  if (geteuid() != 0) return;  // Only root can become someone else.

  const Daemon shared("skud", {"--group", "4242"});
  for (const TempFolder* folder : {&folder_, &shared.folder})
    std::filesystem::permissions(folder->path(), std::filesystem::perms(0755));
  std::filesystem::copy(Sibling("skuctl"), folder_.path());
  const auto as_guest = [&](const std::string& command, const std::string& word) {
    return Process({"setpriv", "--reuid=nobody", "--regid=4242", "--clear-groups",
                    folder_ / "skuctl", command, word, "--address", shared.address})
        .Wait();
  };
  EXPECT_THAT(as_guest("define", toml).err, HasSubstr("only its own user"));
  shared.Ask("define " + toml);
  EXPECT_THAT(as_guest("undefine", "twice").err, HasSubstr("only its own user"));
  EXPECT_EQ(as_guest("plan", kTwice).status, 0);
}

using FleetsOfUserKernels = FleetTest;

TEST_F(FleetsOfUserKernels, ShareDecisionsAndWarmStartsAndNoSource) {
  const TempFolder folder;
  const Daemon first = Join();
  const Daemon second = Join();
  ASSERT_TRUE(Becomes(first, "UP") && Becomes(second, "UP"));
  const std::string toml = WriteTwice(folder, kSlope);
  first.Ask("define " + toml);
  const Json winner = first.Tune("--trials 6 " + kTwice)["variant"];
  EXPECT_THAT(second.Ctl("plan " + kTwice).err, HasSubstr("unknown op"));
  EXPECT_EQ(Count("skud_decisions d WHERE d::text LIKE '%kFactor%'"), "0");

  second.Ask("define " + toml);
  second.Tune("--trials 3 twice f32:999");
  const Json trials = first.Ask("explain " + kTwice)["trials"];
  const auto fastest = std::ranges::min_element(
      trials, {}, [](const Json& one) { return one["time_us"].get<double>(); });
  EXPECT_EQ(second.Ask("explain twice f32:999")["trials"][1]["variant"], (*fastest)["variant"]);
  EXPECT_EQ(Served(second, kTwice), winner);

  first.Ask("export " + folder / "plans.jsonl");
  const Daemon frozen("skud", {"--frozen"});
  EXPECT_EQ(frozen.Ask("import " + folder / "plans.jsonl")["added"], 1);
  frozen.Ask("define " + toml);
  EXPECT_EQ(Served(frozen, kTwice), winner);

  second.Ask("define " + WriteTwice(folder));
  EXPECT_EQ(Served(second, kTwice), "");
}

}  // namespace
}  // namespace skud::test
