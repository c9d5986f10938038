#include "skud/client.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "skud/skud.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Clients : public testing::Test {
 protected:
  Client Connect() const { return Ok(Client::Connect({.address = daemon_.address})); }

  Daemon daemon_;
  Client client_ = Connect();
};

TEST_F(Clients, RunSeveralOpsThatFeedEachOther) {
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  const std::vector<float> bound{2.5};
  std::vector<float> transposed(6);
  std::vector<float> result(6);
  const auto plans = Ok(client_.Execute(
      {{"permute f32:2x3 dims=1,0", {Storage::In(x), Storage::Out(transposed)}},
       {"fma f32:6 f32 f32",
        {Storage::In(transposed), Storage::In(bound), Storage::In(bound), Storage::Out(result)}}}));
  EXPECT_THAT(transposed, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(result, ElementsAre(5, 12.5, 7.5, 15, 10, 17.5));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(plans[1].sku().category, Category::kTernaryElementwise);
  EXPECT_THAT(plans[0].tensors()[1].shape, ElementsAre(3, 2));
}

TEST_F(Clients, StreamTensorsThatNoMessageCouldHold) {
  std::vector<int32_t> x(3'000'001);
  std::iota(x.begin(), x.end(), 0);
  std::vector<int32_t> flipped(x.size());
  Ok(client_.Execute({{"flip i32:3000001 dims=0", {Storage::In(x), Storage::Out(flipped)}}}));
  std::ranges::reverse(x);
  EXPECT_TRUE(flipped == x);
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 0);
}

TEST_F(Clients, ApplyAnInPlaceOpOnceWithAnEmptyCache) {
  // If tuning ran on this buffer, its halves would be swapped again and again.
  const Buffer buffer = Ok(client_.CreateBuffer(4));
  const std::string start = "abcd";
  ASSERT_TRUE(buffer.Upload(std::as_bytes(std::span(start))).ok());
  std::string rolled(4, ' ');
  Ok(client_.Execute({{"roll u8:4 shifts=1", {buffer, Storage::Out(rolled)}},
                      {"write_slice u8:4 u8:3 starts=1", {buffer, Storage::In(rolled)}}},
                     {.on_miss = OnMiss::kWait}));
  std::string end(4, ' ');
  ASSERT_TRUE(buffer.Download(std::as_writable_bytes(std::span(end))).ok());
  EXPECT_EQ(end, "adab");
  EXPECT_EQ(daemon_.Count("tunings_finished"), 2);
}

TEST_F(Clients, AddEachIndexedTermOnceWithAnEmptyCache) {
  const std::vector<int32_t> x{10, 20};
  const std::vector<int32_t> index{1, 1, 0};
  const std::vector<int32_t> source{1, 2, 4};
  std::vector<int32_t> sums(2);
  Ok(client_.Execute(
      {{"index_add i32:2 i32:3 i32:3 dim=0",
        {Storage::In(x), Storage::In(index), Storage::In(source), Storage::Out(sums)}}},
      {.on_miss = OnMiss::kWait}));
  EXPECT_THAT(sums, ElementsAre(14, 23));
  EXPECT_EQ(daemon_.Count("tunings_finished"), 1);
}

TEST_F(Clients, ChangeNothingIfAnyOperationIsBad) {
  const Buffer buffer = Ok(client_.CreateBuffer(8));
  const Buffer other = Ok(client_.CreateBuffer(8));
  const Operation fill("fill u8:8 value=1", {buffer});
  const std::pair<Operation, const char*> cases[] = {
      {{"flip u8:9 dims=0", {buffer, other}}, "needs 9 bytes, but its storage has 8"},
      {{"flip u8:8 dims=0", {buffer, buffer}}, "overlaps"},
      {{"write_slice u8:8 u8:4+2 starts=0", {buffer, buffer}}, "overlaps"},
      {{"flip u8:8 dims=0", {buffer}}, "1 storages for 2 tensors"},
      {{"flip u8:8 dims=1", {buffer, other}}, "operation 1: flip: dim 1"},
      {{"flip u8:8 dims=0 backend=cublas", {buffer, other}}, "backend=cublas"},
      {{"flip u8:8 \xFF", {buffer, other}}, "not ASCII"}};
  for (const auto& [bad, message] : cases) {
    const Status status = client_.Execute({fill, bad}).status();
    EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
  std::array<std::byte, 8> bytes{std::byte{9}};
  EXPECT_EQ(buffer.Upload(bytes, 1).code(), StatusCode::kInvalidArgument);
  ASSERT_TRUE(buffer.Download(bytes).ok());
  EXPECT_THAT(bytes, testing::Each(std::byte{0}));
  EXPECT_EQ(daemon_.Count("tunings_queued") + daemon_.Count("tunings_running") +
                daemon_.Count("decisions"),
            0);
}

TEST_F(Clients, RefuseABufferThatTheDeviceCannotHold) {
  EXPECT_EQ(client_.CreateBuffer(size_t{1} << 60).status().code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 0);
}

TEST_F(Clients, ExecuteThePlanThatTheyHold) {
  const Plan held = Ok(client_.GetPlan("flip u8:3 dims=0", {.variant = "loop/b16-t1"}));
  Ok(client_.Tune({"flip u8:3 dims=0"}));
  std::string out(3, ' ');
  EXPECT_EQ(Ok(client_.Execute({{held, {Storage::In(std::string("abc")), Storage::Out(out)}}}))[0]
                .variant(),
            "loop/t1-b16");
  EXPECT_EQ(out, "cba");
}

TEST_F(Clients, ReportProgressInOrder) {
  std::vector<std::string> seen;
  const auto plans =
      Ok(client_.Tune({"flip u8:64 dims=0", "tril f32:8x8", "flip u8:0 dims=0"}, {},
                      [&](const Plan& plan, size_t done, size_t total) {
                        seen.push_back(std::to_string(done) + "/" + std::to_string(total) + " " +
                                       plan.problem() + " " + Name(plan.source()));
                      }));
  EXPECT_THAT(seen, ElementsAre("1/3 flip u8:64 dims=0 tuned", "2/3 tril f32:8x8 tuned",
                                "3/3 flip u8:0 dims=0 default"));
  EXPECT_GT(plans[0].time_us(), 0);
}

TEST_F(Clients, KeepTheirDeadlineWhenTheDaemonHangs) {
  daemon_.process().Signal(SIGSTOP);
  EXPECT_EQ(client_.GetPlan("flip u8:3 dims=0", {.timeout = 50ms}).status().code(),
            StatusCode::kDeadlineExceeded);
  EXPECT_EQ(client_.CreateBuffer(1, {.timeout = 50ms}).status().code(),
            StatusCode::kDeadlineExceeded);
  daemon_.process().Signal(SIGCONT);
  EXPECT_TRUE(client_.GetPlan("flip u8:3 dims=0").ok());
}

TEST_F(Clients, ReconnectAfterARestart) {
  const Buffer before = Ok(client_.CreateBuffer(1));
  daemon_.Restart(SIGKILL);
  EXPECT_TRUE(client_.GetPlan("flip u8:3 dims=0").ok());
  const Buffer after = Ok(client_.CreateBuffer(1));
  std::array<std::byte, 1> byte{};
  EXPECT_EQ(before.Download(byte).code(), StatusCode::kNotFound);
  EXPECT_TRUE(after.Download(byte).ok());
}

// The emulation's races are never disturbed, so its plans are never provisional.
TEST(PlanCache, KeepsTunedPlansAndNoDefaults) {
  Daemon daemon("skud-emulated");
  const Client client = Ok(Client::Connect({.address = daemon.address, .connect_timeout = 200ms}));
  const char* problem = "fma f32:1024 f32:1024 f32:1024";
  EXPECT_EQ(Ok(client.GetPlan(problem)).source(), PlanSource::kDefault);
  const Plan tuned = Ok(client.GetPlan(problem, {.on_miss = OnMiss::kWait}));
  EXPECT_NE(tuned.source(), PlanSource::kDefault);
  daemon.Stop();
  const Plan cached = Ok(client.GetPlan(problem));
  EXPECT_EQ(cached.source(), PlanSource::kCache);
  EXPECT_EQ(cached.sku(), tuned.sku());
  client.ClearPlanCache();
  EXPECT_EQ(client.GetPlan(problem).status().code(), StatusCode::kUnavailable);
}

TEST_F(Clients, ServeTheCInterface) {
  skud_client_t* client = nullptr;
  EXPECT_EQ(skud_connect("nowhere", &client), 3);
  ASSERT_EQ(skud_connect(daemon_.address.c_str(), &client), 0);
  skud_plan_t* plan = nullptr;
  EXPECT_EQ(skud_plan(client, nullptr, &plan), 3);
  std::thread([] { EXPECT_STREQ(skud_last_error(), ""); }).join();
  EXPECT_STREQ(skud_last_error(), "problem is null");
  EXPECT_EQ(skud_launch(plan, nullptr, 0, nullptr), 3);
  skud_disconnect(client);
}

}  // namespace
}  // namespace skud::test
