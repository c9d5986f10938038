#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cmath>
#include <thread>

#include "runtime/cpu/limits.h"
#include "skud/client.h"
#include "skud/skud.h"
#include "tests/support/allocations.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

// Launching the CPU's plans in the client's own process.

namespace skud::test {
namespace {

using testing::HasSubstr;
using Floats = std::vector<float>;

// It is cut into parts, which go through the plan's workspace.
constexpr char kLongSum[] = "sum f32:400000 dims=0";
constexpr char kParts[] = "rows/k8-g16-s0-p8192";

class OnTheCpu : public testing::Test {
 protected:
  static float Sum(const LoadedPlan& plan, Floats& terms) {
    alignas(16) float sum = NAN;
    const Status status = plan.Launch(std::array<void*, 2>{terms.data(), &sum}, nullptr);
    EXPECT_TRUE(status.ok()) << status.message();
    return sum;
  }

  Daemon daemon_;
  const Client client_ = Ok(Client::Connect({daemon_.address}));
};

TEST_F(OnTheCpu, APlanOutlivesItsClientAndTheDaemon) {
  skud_client_t* client = nullptr;
  skud_plan_t* plan = nullptr;
  ASSERT_EQ(skud_connect(daemon_.address.c_str(), &client), 0);
  ASSERT_EQ(skud_plan_cpu(client, "permute f32:2x3 dims=1,0", 0, &plan), 0) << skud_last_error();
  skud_disconnect(client);
  daemon_.Stop();
  Floats x{1, 2, 3, 4, 5, 6};
  Floats y(6);
  void* pointers[] = {x.data(), y.data()};
  ASSERT_EQ(skud_launch(plan, pointers, 2, nullptr), 0);
  EXPECT_EQ(y, (Floats{1, 4, 2, 5, 3, 6}));
  pointers[1] = x.data();
  EXPECT_EQ(skud_launch(plan, pointers, 2, nullptr), 3);
  skud_plan_free(plan);
}

TEST_F(OnTheCpu, AFrameworksPlanMustBeGivenItsWorkspace) {
  const LoadedPlan plan = Ok(client_.LoadOn({}, kLongSum, {.variant = kParts}));
  Floats terms(400000, 1);
  alignas(16) float sum = NAN;
  EXPECT_THAT(plan.Launch(std::array<void*, 2>{terms.data(), &sum}, nullptr).message(),
              HasSubstr("bytes of workspace"));
  alignas(256) std::array<std::byte, 4096> workspace;
  ASSERT_LE(plan.plan().workspace_bytes(), workspace.size());
  EXPECT_TRUE(
      plan.Launch(std::array<void*, 3>{terms.data(), &sum, workspace.data()}, nullptr).ok());
  EXPECT_EQ(sum, 400000);
  EXPECT_EQ(client_.LoadOn({.gpu = -2}, kLongSum).status().code(), StatusCode::kInvalidArgument);
}

TEST_F(OnTheCpu, AnyMethodCanBeCalledInJson) {
  std::vector<Json> messages;
  const auto keep_one = [&](const std::string& text) {
    messages.push_back(Json::parse(text));
    return false;
  };
  const auto call = [&](const char* method, const char* request) {
    return client_.Call(method, request, keep_one);
  };
  EXPECT_EQ(
      call("Tune", R"({"items": [{"problem": "neg f32:8"}, {"problem": "abs f32:8"}]})").code(),
      StatusCode::kCancelled);
  ASSERT_EQ(messages.size(), 1);
  EXPECT_EQ(messages[0]["plan"]["problem"], "neg f32:8");
  EXPECT_THAT(call("Explian", "{}").message(), HasSubstr("did you mean Explain"));
  EXPECT_THAT(call("Attach", "{}").message(), HasSubstr("unknown method"));
  EXPECT_THAT(call("Plan", R"({"porblem": ""})").message(), HasSubstr("porblem"));
  EXPECT_EQ(call("Plan", R"({"problem": "neg"})").code(), StatusCode::kInvalidArgument);
}

TEST_F(OnTheCpu, ManyThreadsLaunchOnePlanAtOnceAndNoneAllocates) {
  const LoadedPlan sum = Ok(client_.LoadForCpu(kLongSum, {.variant = kParts}));
  const LoadedPlan gemm =
      Ok(client_.LoadForCpu("gemm f32:96x96 f32:96x96", {.on_miss = OnMiss::kDefault}));
  ASSERT_GT(sum.plan().workspace_bytes(), 0);
  std::vector<std::jthread> threads;
  for (int own = 1; own <= 6; ++own) {
    threads.emplace_back([&, own] {
      Floats terms(400000, static_cast<float>(own));
      Floats product(96 * 96);
      void* const matrices[] = {terms.data(), terms.data(), product.data()};
      const int64_t before = AllocationsOfThisThread();
      ASSERT_GT(before, 0);
      for (int i = 0; i < 100; ++i) {
        ASSERT_EQ(Sum(sum, terms), 400000 * own);
        ASSERT_TRUE(gemm.Launch(matrices, nullptr).ok());
        ASSERT_EQ(std::ranges::count(product, 96 * own * own), 96 * 96);
      }
      EXPECT_EQ(AllocationsOfThisThread(), before);
    });
  }
}

TEST_F(OnTheCpu, TheCountOfThreadsIsInTheKeyAndNotInTheBits) {
  const LoadedPlan all = Ok(client_.LoadForCpu(kLongSum, {.variant = kParts}));
  const LoadedPlan one = Ok(client_.LoadForCpu(kLongSum, {.variant = kParts}, {.threads = 1}));
  EXPECT_THAT(all.plan().key(), HasSubstr("(" + std::to_string(UsableThreads()) + " threads)"));
  EXPECT_THAT(one.plan().key(), HasSubstr("(1 threads)"));
  Floats terms(400000);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = std::sin(static_cast<float>(i));
  EXPECT_EQ(Sum(all, terms), Sum(one, terms));
  EXPECT_EQ(client_.LoadForCpu(kLongSum, {}, {.threads = -1}).status().code(),
            StatusCode::kInvalidArgument);
}

TEST_F(OnTheCpu, APinHoldsForEveryCountOfThreadsAndAForgetReachesThemAll) {
  const std::string problem = "flip u8:99 dims=0";
  EXPECT_EQ(Ok(client_.LoadForCpu(problem, {}, {.threads = 1})).plan().source(),
            PlanSource::kTuned);
  daemon_.Ask("pin --variant map/g16-s1-p512-o0 " + problem);
  client_.ClearPlanCache();
  EXPECT_EQ(Ok(client_.LoadForCpu(problem, {}, {.threads = 1})).plan().variant(),
            "map/g16-s1-p512-o0");
  EXPECT_EQ(daemon_.Ask("forget " + problem)["forgotten"], "2");
}

TEST_F(OnTheCpu, TheCallersRoundingModeIsIgnoredAndKept) {
  const LoadedPlan plan = Ok(client_.LoadForCpu("sum f32:2 dims=0", {.on_miss = OnMiss::kDefault}));
  Floats terms{1, 1e-9F};
  std::fesetround(FE_UPWARD);
  const float sum = Sum(plan, terms);
  const volatile float tiny = terms[1];
  const volatile float own = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 1);
  EXPECT_GT(own, 1);
}

// Each fork comes while another thread is likely to hold the plan's workspace, or the client.
TEST_F(OnTheCpu, AForkedChildLaunchesAndLoadsOnThreadsOfItsOwn) {
  const LoadedPlan plan = Ok(client_.LoadForCpu(kLongSum, {.variant = kParts}));
  Floats terms(400000, 1);
  const std::jthread launcher([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Sum(plan, terms);
  });
  const std::jthread loader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Ok(client_.LoadForCpu(kLongSum, {.variant = kParts}));
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool is_right = Sum(plan, terms) == 400000;
      const auto threads =
          std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
      const auto more =
          client_.LoadForCpu("sum f32:" + std::to_string(300000 + i), {.variant = kParts});
      std::_Exit(is_right && threads == UsableThreads() && more.ok() &&
                         Sum(*more, terms) == static_cast<float>(300000 + i)
                     ? 0
                     : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST_F(OnTheCpu, ABadIndexIsAnErrorAndNothingIsWritten) {
  const LoadedPlan plan = Ok(client_.LoadForCpu("index_select f32:3 i64:2 dim=0 on_miss=default"));
  Floats x{1, 2, 3};
  std::vector<int64_t> indices{2, 3};
  Floats y(2);
  const Status status =
      plan.Launch(std::array<void*, 3>{x.data(), indices.data(), y.data()}, nullptr);
  EXPECT_EQ(status.code(), StatusCode::kOutOfRange);
  EXPECT_EQ(status.message(), "index 3 at [1] is out of range for extent 3");
  EXPECT_EQ(y, Floats(2));
}

TEST_F(OnTheCpu, AVeryLargeChainHasADefault) {
  for (const char* problem : {"fused f32:32768x4096 in=x out=softmax(x) dim=0",
                              "fused f32:32768x32768 in=x out=softmax(x) dim=0",
                              "fused f32:4096x262144 in=x out=softmax(x)"})
    EXPECT_EQ(client_.GetPlan(problem).status().message(), "");
}

TEST_F(OnTheCpu, LoadingGoesOnAfterARestart) {
  Ok(client_.LoadForCpu("flip u8:3 dims=0"));
  daemon_.Restart(SIGKILL);
  EXPECT_TRUE(client_.LoadForCpu("tril i16:3x3").ok());
}

TEST(NativeCode, IsNotTakenOverTcp) {
  Daemon daemon;
  daemon.address = "127.0.0.1:0";
  daemon.Restart();
  const Client client = Ok(Client::Connect({"127.0.0.1:" + daemon.PortAfter("127.0.0.1:")}));
  const Status refused = client.LoadForCpu("flip u8:3 dims=0").status();
  EXPECT_EQ(refused.code(), StatusCode::kPermissionDenied);
  EXPECT_THAT(refused.message(), HasSubstr("Unix socket"));
}

TEST(NativeCode, IsTakenFromAnotherUserOnlyIfTheCallerNamesThem) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become someone else";
  Daemon daemon;
  daemon.Stop();
  const TempFolder home;
  std::filesystem::permissions(home.path(), std::filesystem::perms::all);
  std::filesystem::copy(Sibling("skud"), home.path());
  daemon.launcher = {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                     home / "skud"};
  daemon.address = "unix:" + home / "socket";
  daemon.database = home / "db";
  daemon.Start();
  const Client client = Ok(Client::Connect({daemon.address}));
  const auto load_trusting = [&](const char* user) {
    return client.LoadForCpu("flip u8:3 dims=0", {}, {.trusted_user = user}).status();
  };
  EXPECT_TRUE(load_trusting("nobody").ok());
  EXPECT_THAT(load_trusting("").message(), HasSubstr("set SKUD_TRUSTED_USER=65534"));
  EXPECT_EQ(load_trusting("4242").code(), StatusCode::kPermissionDenied);
  setenv("SKUD_TRUSTED_USER", "65534", /*replace=*/1);
  EXPECT_TRUE(load_trusting("").ok());
  unsetenv("SKUD_TRUSTED_USER");
}

TEST(WithNoCompiler, ExecuteRunsLoopsAndStatusSaysWhatToInstall) {
  const Daemon daemon("skud", {}, {"SKUD_CXX=/absent/c++"});
  EXPECT_THAT(daemon.Ctl("status").out, HasSubstr("install g++ 12 or clang++ 14"));
  const Client client = Ok(Client::Connect({daemon.address}));
  std::string out(3, ' ');
  const auto plans = Ok(client.Execute(
      {{"flip u8:3 dims=0 on_miss=wait", {Storage::In(std::string("abc")), Storage::Out(out)}}}));
  EXPECT_EQ(out, "cba");
  EXPECT_THAT(plans[0].variant(), testing::StartsWith("loop/"));
  const Status refused = client.LoadForCpu("flip u8:3 dims=0").status();
  EXPECT_EQ(refused.code(), StatusCode::kFailedPrecondition);
  EXPECT_THAT(refused.message(), HasSubstr("only through Execute"));
}

TEST(FusedChains, AreTunedLaunchedExportedAndServedFrozen) {
  const std::string problem = "fused f32:2x3 f32:3 in=x,w let=s=max(x*w) out=x*w/s,i32(s)";
  const Daemon daemon;
  alignas(16) std::array<float, 6> x{1, 2, 4, 8, 1, 1};
  alignas(16) std::array<float, 3> w{1, 1, 2};
  alignas(16) std::array<float, 6> scaled{};
  alignas(16) std::array<int32_t, 2> scales{};
  const LoadedPlan plan = Ok(Ok(Client::Connect({daemon.address})).LoadForCpu(problem));
  ASSERT_TRUE(
      plan.Launch(std::array<void*, 4>{x.data(), w.data(), scaled.data(), scales.data()}, nullptr)
          .ok());
  EXPECT_EQ(scaled, (std::array{0.125F, 0.25F, 1.0F, 1.0F, 0.125F, 0.25F}));
  EXPECT_EQ(scales, (std::array{8, 8}));
  EXPECT_EQ(daemon.Ask("explain --device cpu " + problem)["plan"]["sku"]["category"],
            "CATEGORY_FUSED");

  daemon.Ask("export --category fused " + daemon.folder / "plans.jsonl");
  const Daemon frozen("skud", {"--frozen"});
  EXPECT_EQ(frozen.Ask("import " + daemon.folder / "plans.jsonl")["added"], 1);
  EXPECT_EQ(
      frozen.Ask(
          "plan --device cpu fused f32:2x3 f32:3 in=a,b out=a*b/max(a*b),i32(max(a*b))")["variant"],
      plan.plan().variant());
}

}  // namespace
}  // namespace skud::test
