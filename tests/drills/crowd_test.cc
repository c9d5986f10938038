#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

// One connection's life: plans of many lengths, and runs whose results are checked.
int Visit(const std::string& address, std::mt19937& random) {
  constexpr int kRounds = 50;
  const Client client = Ok(Client::Connect(
      {.address = address, .connect_timeout = std::chrono::seconds(30), .plan_cache_size = 0}));
  for (int round = 0; round < kRounds; ++round) {
    std::string in(1 + random() % 2000, ' ');
    std::ranges::generate(in, [&] { return static_cast<char>(random()); });
    const std::string flip = absl::StrCat("flip u8:", in.size(), " dims=0");
    Ok(client.GetPlan(flip, {.on_miss = round % 2 == 0 ? OnMiss::kWait : OnMiss::kDefault}));
    const Buffer between = Ok(client.CreateBuffer(in.size()));
    std::string out(in.size(), ' ');
    Ok(client.Execute({{flip, {Storage::In(in), between}}, {flip, {between, Storage::Out(out)}}}));
    EXPECT_TRUE(out == in);
    EXPECT_TRUE(between.Download(std::as_writable_bytes(std::span(out))).ok());
    EXPECT_TRUE(std::equal(in.rbegin(), in.rend(), out.begin()));
  }
  return 2 + 5 * kRounds;
}

TEST(Drills, SixtyFourClientsSeeNoErrorAndTheDaemonsMemoryStaysFlat) {
  const char* setting = std::getenv("SKUD_DRILL_SECONDS");
  const std::chrono::milliseconds tenth(100 * (setting != nullptr ? std::stoi(setting) : 600));
  const Daemon daemon;
  std::atomic<int64_t> calls = 0;
  std::vector<double> resident_mb(10);
  {
    std::vector<std::jthread> clients(64);
    for (size_t i = 0; i < clients.size(); ++i) {
      clients[i] = std::jthread([&, i](const std::stop_token& stop) {
        std::mt19937 random(i);
        while (!stop.stop_requested()) ASSERT_NO_THROW(calls += Visit(daemon.address, random));
      });
    }
    for (double& sample : resident_mb) {
      std::this_thread::sleep_for(tenth);
      sample = daemon.process().MemoryMb("VmRSS");
    }
    for (std::jthread& client : clients) client.request_stop();
  }
  std::cout << calls << " calls. The daemon's MB at each tenth of the time: "
            << testing::PrintToString(resident_mb) << "\n";
  // Its caches fill in the first part.
  EXPECT_LT(std::ranges::max(std::span(resident_mb).last(3)),
            1.1 * std::ranges::max(std::span(resident_mb).first(4)));
  EXPECT_TRUE(Eventually([&] { return daemon.Count("buffer_bytes") == 0; }));
}

}  // namespace
}  // namespace skud::test
