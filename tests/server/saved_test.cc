#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/hash.h"
#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/definitions.h"
#include "tests/support/results.h"

// Files of plans with their kernels, and what a frozen daemon says of a miss.

namespace skud::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr char kNoCompiler[] = "SKUD_CXX=/nonexistent";

// Gives the file's path.
std::string SaveFrom(const Daemon& daemon, const Words& problems) {
  const std::string workload = daemon.folder.Write("workload.txt", absl::StrJoin(problems, "\n"));
  std::string path = daemon.folder / "model.skud";
  const Exit exit = daemon.Ctl(absl::StrCat("save -f ", workload, " -o ", path));
  EXPECT_EQ(exit.status, 0) << exit.err;
  return path;
}

// Starts it again with nothing but the file.
void ServeOnly(Daemon& daemon, const std::string& path, const Words& settings = {kNoCompiler}) {
  daemon.Stop();
  daemon.database.clear();
  daemon.flags = {"--plans", path};
  daemon.settings.insert(daemon.settings.end(), settings.begin(), settings.end());
  daemon.Start();
}

// The file with other contents, and a digest that fits them.
std::string Rewritten(const std::string& path, const std::function<void(Json&)>& change) {
  const std::string old = Slurp(path);
  const size_t digest = old.find('\n') + 1;
  Json contents = Json::from_cbor(old.substr(old.find('\n', digest) + 1));
  change(contents);
  std::string body;
  Json::to_cbor(contents, body);
  return absl::StrCat(old.substr(0, digest), Sha256(body), "\n", body);
}

TEST(SavedFiles, ServeAnyLengthThreadsAndAlignmentOfTheirKeysWithNoCompiler) {
  const Words problems{"sum f32:60x1000 dims=1", "gemm f32:20x48 f32:48x40 const=1",
                       "permute u8:30x64 dims=1,0", "add bf16:500 bf16:500"};
  Daemon daemon;
  const std::string path = SaveFrom(daemon, problems);
  const Json winner = daemon.Ask("plan " + problems[0])["variant"];
  ServeOnly(daemon, path);
  EXPECT_EQ(daemon.Ask("status")["warnings"], Json::array());
  EXPECT_EQ(daemon.Ask("plan " + problems[0])["variant"], winner);

  const Client client = Ok(Client::Connect({daemon.address}));
  for (const int threads : {0, 1}) {
    for (const char* problem : {"gemm f32:17x48+1 f32:48x40+3 const=1",
                                "permute u8:30x64+5 dims=1,0", "add bf16:404 bf16:404+1"})
      EXPECT_EQ(client.LoadForCpu(problem, {}, {.threads = threads}).status().message(), "");
    std::vector<float> terms(1 + 40 * 1000, 0.5);
    std::vector<float> sums(40);
    const LoadedPlan plan =
        Ok(client.LoadForCpu("sum f32:40x1000+1 dims=1", {}, {.threads = threads}));
    EXPECT_TRUE(plan.Launch(std::array<void*, 2>{&terms[1], sums.data()}, nullptr).ok());
    EXPECT_THAT(sums, testing::Each(500));
  }
}

TEST(SavedFiles, ServeOnFewerCoresThanTheyWereTunedFor) {
  Daemon daemon;
  const std::string path = SaveFrom(daemon, {"softmax f32:64x300 dim=1"});
  ServeOnly(daemon, daemon.folder.Write("wide.skud", Rewritten(path, [](Json& contents) {
                                          for (Json& decision : contents["decisions"]) {
                                            std::string key = decision["key"];
                                            const size_t count =
                                                key.rfind('(', key.find(" threads)")) + 1;
                                            decision["key"] = key.replace(
                                                count, key.find(" threads)") - count, "96");
                                          }
                                        })));
  EXPECT_EQ(daemon.Ask("plan softmax f32:50x300 dim=1")["source"], "PLAN_SOURCE_FLEET");
}

TEST(SavedFiles, CarryAUsersOp) {
  Daemon daemon;
  const TempFolder sources;
  const std::string toml = WriteTwice(sources);
  daemon.Ask("define " + toml);
  ServeOnly(daemon, SaveFrom(daemon, {"twice f32:1000"}));
  EXPECT_EQ(daemon.Ask("plan twice f32:900")["source"], "PLAN_SOURCE_FLEET");
  daemon.Ask("define " + toml);  // As the program would.
  EXPECT_EQ(daemon.Ask("plan twice f32:800")["source"], "PLAN_SOURCE_FLEET");
}

TEST(SavedFiles, ServeAGpuWithNoNvrtcAndTellOfAnotherModel) {
  Daemon daemon = Emulated();
  const std::string path = SaveFrom(daemon, {"neg f32:512"});
  ServeOnly(daemon, path, {kNoCompiler, "SKUD_EMULATED_COMPILER=404"});
  EXPECT_EQ(daemon.Ask("plan neg f32:512")["device"], "cuda:0");
  ServeOnly(daemon, path, {"SKUD_EMULATED_SMS=5"});
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err,
              AllOf(HasSubstr("differs in its device"), HasSubstr("(2 SMs), and this node has"),
                    HasSubstr("(5 SMs)")));
}

TEST(SavedFiles, TellOfAnotherCpuAndServeItIfItHasTheirInstructions) {
  Daemon daemon;
  const std::string path = SaveFrom(daemon, {"neg f32:512"});
  ServeOnly(daemon, daemon.folder.Write("other.skud", Rewritten(path, [](Json& contents) {
                                          contents["devices"].back()["model"] =
                                              "Abacus (2 threads)";
                                        })));
  EXPECT_THAT(daemon.Ask("status")["warnings"].dump(), HasSubstr("was tuned on Abacus"));
  EXPECT_EQ(daemon.Ctl("plan neg f32:512").status, 0);

  ServeOnly(daemon,
            daemon.folder.Write("newer.skud", Rewritten(path, [](Json& contents) {
                                  contents["devices"].back()["options"].push_back("-mavx1024");
                                })));
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err, HasSubstr("-mavx1024"));
}

TEST(SavedFiles, HaveTheirKernelsVerified) {
  Daemon daemon;
  const std::string path = SaveFrom(daemon, {"neg f32:512", "abs f32:512"});
  const auto binary_of = [&](const std::string& op) -> std::string {
    return daemon.Ask("plan " + op + " f32:512")["steps"][0]["host"]["binary"];
  };
  const std::string names[] = {binary_of("neg"), binary_of("abs")};
  ServeOnly(daemon, daemon.folder.Write("swapped.skud", Rewritten(path, [&](Json& contents) {
                                          for (Json& kernel : contents["kernels"]) {
                                            kernel["name"] = absl::StrReplaceAll(
                                                kernel["name"].get<std::string>(),
                                                {{names[0], names[1]}, {names[1], names[0]}});
                                          }
                                        })));
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err, HasSubstr("rejected as wrong"));

  ServeOnly(daemon, daemon.folder.Write("empty.skud", Rewritten(path, [](Json& contents) {
                                          contents["kernels"].clear();
                                        })));
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err,
              HasSubstr("empty.skud, and the daemon has no compiler"));
}

// Its kernels are for one CPU and one release, so elsewhere they may only be listed.
TEST(SavedFiles, OfFormat1Open) {
  Daemon daemon;
  ServeOnly(daemon, SKUD_SOURCES "/tests/fixtures/saved_plans_1.skud", {});
  Words problems;
  const Json listed = daemon.Ask("list");
  for (const Json& plan : listed["plans"])
    problems.push_back(plan["problem"].get<std::string>() +
                       (plan["source"] == "PLAN_SOURCE_PINNED" ? " pinned" : ""));
  EXPECT_THAT(problems, testing::IsSupersetOf({"neg f32:512 pinned", "twice f32:64"}));
  EXPECT_EQ(daemon.Ask("definitions")["definitions"][0]["name"], "twice");
#ifdef __x86_64__
  EXPECT_EQ(daemon.Ask("plan neg f32:500")["source"], "PLAN_SOURCE_PINNED");
#endif
}

TEST(SavedFiles, AreRefusedWithTheCauseIfTheyAreDamaged) {
  const std::string good = Slurp(SKUD_SOURCES "/tests/fixtures/saved_plans_1.skud");
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  const TempFolder folder;
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {flipped, "does not match its digest"},
           {good.substr(0, good.size() - 1), "cut short"},
           {absl::StrReplaceAll(good, {{"\n", "\r\n"}}), "copied as text"},
           {"version https://git-lfs.github.com/spec/v1\n", "it begins \"version https"},
           {"skud saved plans 2\n", "a newer skud wrote it"}}) {
    const Exit exit = Process({Sibling("skud"), "--listen", "unix:" + folder / "socket", "--plans",
                               folder.Write("bad.skud", bytes)})
                          .Wait();
    EXPECT_EQ(exit.status, 2);
    EXPECT_THAT(exit.err, HasSubstr(cause));
  }
}

TEST(FrozenMisses, NameTheirCauseAndTheNearestKey) {
  Daemon daemon("skud", {"--frozen"});
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err, HasSubstr("has no decisions at all"));
  daemon.flags.clear();
  daemon.Restart();
  const std::string key = daemon.Tune("sum f32:64x512 dims=1")["key"];
  daemon.Tune("sum f32:8x16 dims=1");
  daemon.flags = {"--frozen"};
  daemon.Restart();
  for (const auto& [problem, cause] : {std::pair("sum f32:128x512+1 dims=1", "its sizes (64x512"),
                                       {"sum f64:64x512 dims=1", "its elements (f32"},
                                       {"sum f32:64x512 dims=1 bit_stable=true", "its contract"},
                                       {"sum f32:64x512:1x64 dims=1", "its structure"}})
    EXPECT_THAT(daemon.Ctl(absl::StrCat("plan ", problem)).err,
                AllOf(HasSubstr(cause), HasSubstr(key)));
  EXPECT_THAT(daemon.Ctl("plan neg f32:512").err, HasSubstr("has none for neg among its 2"));
  EXPECT_EQ(daemon.Ask("plan sum f32:64x512+1 dims=1")["source"], "PLAN_SOURCE_CACHE");

  daemon.settings.emplace_back(kNoCompiler);
  daemon.Restart();
  EXPECT_THAT(daemon.Ctl("plan sum f32:64x512 dims=1").err, HasSubstr("has no compiler for"));
}

}  // namespace
}  // namespace skud::test
