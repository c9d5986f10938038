#include <gmock/gmock.h>

#include <future>

#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

using namespace std::chrono_literals;

// Beside each, a bystander holds a buffer.
class UnrulyClients : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(held_.Upload(std::as_bytes(std::span("abc", 3))).ok()); }

  void TearDown() override {
    EXPECT_TRUE(Eventually([&] { return daemon_.Count("buffer_bytes") == 3; }));
    std::string out(3, ' ');
    Ok(bystander_.Execute({{"flip u8:3 dims=0", {held_, Storage::Out(out)}}}));
    EXPECT_EQ(out, "cba");
  }

  Process Start(const char* way) const {
    return Process({Sibling("unruly_client"), way}, {"SKUD_ADDRESS=" + daemon_.address});
  }

  const Daemon daemon_;
  const Client bystander_ = Ok(Client::Connect({daemon_.address}));
  const Buffer held_ = Ok(bystander_.CreateBuffer(3));
};

TEST_F(UnrulyClients, ThatForkHarmNoOneNotEvenThemselves) {
  const Exit exit = Start("fork").Wait();
  EXPECT_EQ(exit.status, 0) << exit.err;
}

TEST_F(UnrulyClients, ThatDieBeforeTheirChildLeaveNothingBehind) {
  Process parent = Start("orphan");
  ASSERT_TRUE(Eventually([&] { return parent.HasExited(); }));
  EXPECT_TRUE(Eventually([&] { return daemon_.Count("buffer_bytes") == 3; }));
}

TEST_F(UnrulyClients, ThatDieMidUploadLeaveNothingBehind) {
  const Process uploader = Start("upload");
  ASSERT_TRUE(Eventually([&] { return uploader.err().starts_with("uploading"); }));
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 3 + (64 << 20));
  uploader.Signal(SIGKILL);
}

TEST_F(UnrulyClients, ThatCancelLeaveTheTuningToThoseWhoStillWait) {
  const std::string problem = "permute f32:1024x1024 dims=1,0";
  auto waiting = std::async(std::launch::async, [&] { return bystander_.Tune({problem}); });
  const Client hasty = Ok(Client::Connect({daemon_.address}));
  EXPECT_EQ(hasty.Tune({problem}, {.timeout = 10ms}).status().code(),
            StatusCode::kDeadlineExceeded);
  std::vector<std::byte> large(64 << 20);
  EXPECT_EQ(
      hasty.Execute({{"fill u8:67108864 value=1", {Storage::InOut(large)}}}, {.timeout = 10ms})
          .status()
          .code(),
      StatusCode::kDeadlineExceeded);
  EXPECT_EQ(Ok(waiting.get())[0].source(), PlanSource::kTuned);
}

}  // namespace
}  // namespace skud::test
