#include <gmock/gmock.h>

#include <numeric>

#include "runtime/devices.h"
#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/definitions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

class UserCuda : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> gpu = FirstGpu();
    if (!gpu) GTEST_SKIP() << "there is no GPU";
    gpu_ = *gpu;
    daemon_ = std::make_unique<Daemon>(IsEmulated(gpu_) ? "skud-emulated" : "skud");
  }

  const TempFolder folder_;
  DeviceInfo gpu_;
  std::unique_ptr<Daemon> daemon_;
};

TEST_F(UserCuda, TheExamplesAreRightOnBothDevices) {
  daemon_->Ask("define " + ExampleDefinition("stencil") + " " + ExampleDefinition("distances"));
  for (const std::string problem :
       {"stencil f32:21x150 f32:3x3", "distances f32:20x70 f32:50x70"}) {
    for (const std::string device : {"cuda:0", "cpu"}) {
      const std::string words = absl::StrCat(" --device ", device, " ", problem);
      daemon_->Tune("--trials 3" + words);
      const Json trials = daemon_->Ask("explain" + words)["trials"];
      EXPECT_EQ(trials.size(), 3);
      for (const Json& trial : trials) EXPECT_EQ(trial["outcome"], "OUTCOME_TIMED") << trial;
    }
  }
}

TEST_F(UserCuda, TakesEachElementThatItLists) {
  folder_.Write("reference.cc", R"(extern "C" void reference(const T* x, T* y, int64_t n) {
    for (int64_t i = 0; i < n; ++i) y[i] = 3 * x[i];
  })");
  folder_.Write("thrice.cu", R"(extern "C" __global__ void thrice(const T* x, T* y, int64_t n) {
    const int64_t i = blockIdx.x * 32 + threadIdx.x;
    if (i < n) y[i] = 3 * x[i];
  })");
  daemon_->Ask("define " + folder_.Write("thrice.toml", R"toml(
    name = "thrice"
    elements = ["bf16", "f32"]
    operands = ["T[N]"]
    outputs = ["T[N]"]
    reference = "reference.cc"
    cuda = { source = "thrice.cu", block = 32, grid = "ceil(N / 32)" })toml"));
  EXPECT_NE(daemon_->Tune("thrice bf16:70")["key"], daemon_->Tune("thrice f32:70")["key"]);
}

TEST_F(UserCuda, LaunchesAGridOfThreeDimensionsHereAndInTheDaemon) {
  const Client client = Ok(Client::Connect({.address = daemon_->address}));
  Ok(client.Define(WriteTwice(folder_)));
  const LoadedPlan loaded = Ok(client.Load("twice f32:100"));
  const Json step = Json::parse(loaded.plan().json())["steps"][0];
  EXPECT_EQ(step["grid"][2], "3");

  std::vector<float> x(100);
  std::iota(x.begin(), x.end(), 1);
  std::vector<float> y(100);
  Ok(client.Execute({{loaded.plan(), {Storage::In(x), Storage::Out(y)}}}));
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i], 2 * x[i]);

  const std::unique_ptr<Device> device = Ok(OpenDevice(gpu_));
  const Memory in = Ok(device->Allocate(400));
  const Memory out = Ok(device->Allocate(400));
  ASSERT_TRUE(device->Upload(in.get(), {reinterpret_cast<const char*>(x.data()), 400}).ok());
  ASSERT_TRUE(loaded.Launch(std::vector<void*>{in.get(), out.get()}, nullptr).ok());
  const std::string_view right(reinterpret_cast<const char*>(y.data()), 400);
  EXPECT_TRUE(Eventually([&] { return Ok(device->Download(out.get(), 400)) == right; }));
}

TEST_F(UserCuda, AFaultOnRealOperandsCostsOnlyItsOwnCall) {
  const Client client = Ok(Client::Connect({.address = daemon_->address}));
  Ok(client.Define(WriteTwice(folder_, {{"if (i < n)", "if (x[0] > 9) __trap();\n  if (i < n)"}})));
  const Buffer kept = Ok(client.CreateBuffer(400));
  const auto execute = [&](float value) {
    return client.Execute({{"twice f32:100", {Storage::In(std::vector<float>(100, value)), kept}}});
  };
  EXPECT_THAT(execute(10).status().message(), HasSubstr("its kernel faulted"));
  EXPECT_TRUE(execute(1).ok());
}

// It loses this process's context, so it comes last.
TEST_F(UserCuda, NeverRunsOnAnIndexThatIsOutOfRange) {
  const Client client = Ok(Client::Connect({.address = daemon_->address}));
  Ok(client.Define(WriteTwice(
      folder_, {{"operands = [\"f32[N]\"]", "operands = [\"f32[N]\", \"i32[N] from 0 to N - 1\"]"},
                {"#pragma once", "#pragma once\n#include <cmath>"},
                {"float* y", "const int* at, float* y"},
                {"x[i]", "x[at[i]]"}})));
  const LoadedPlan plan = Ok(client.Load("twice f32:8 i32:8 on_miss=default"));
  const std::unique_ptr<Device> device = Ok(OpenDevice(gpu_));
  const Memory memory = Ok(device->Allocate(96));
  const std::vector<void*> pointers{memory.get(), memory.get() + 32, memory.get() + 64};
  ASSERT_TRUE(device->Fill(memory.get(), 0, 96).ok());
  ASSERT_TRUE(plan.Launch(pointers, nullptr).ok());
  ASSERT_TRUE(device->Fill(memory.get() + 60, 50, 1).ok());
  EXPECT_TRUE(
      Eventually([&] { return plan.Launch(pointers, nullptr).code() == StatusCode::kOutOfRange; }));
}

}  // namespace
}  // namespace skud::test
