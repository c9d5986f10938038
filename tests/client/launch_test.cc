#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "runtime/cuda/cublas.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/discovery.h"
#include "runtime/devices.h"
#include "skud/client.h"
#include "skud/skud.h"
#include "tests/support/daemon.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/results.h"

// Launching in the client's own process, through the C interface.

namespace skud::test {
namespace {

using testing::HasSubstr;
using Floats = std::vector<float>;
using PlanHandle = std::unique_ptr<skud_plan_t, decltype(&skud_plan_free)>;

class InProcess : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> gpu = FirstGpu();
    if (!gpu) GTEST_SKIP() << "there is no GPU";
    daemon_ = std::make_unique<Daemon>(IsEmulated(*gpu) ? "skud-emulated" : "skud-sabotaged",
                                       Words{}, Words{"SKUD_SABOTEURS=honest"});
    device_ = Ok(OpenDevice(*gpu));
    api_ = Ok(cu::LoadApi());
    context_ = Ok(CudaContext::RetainPrimary(*api_, Ok(FindGpu(*api_, gpu->uuid))));
    scope_ = std::make_unique<CudaContext::Scope>(*context_);
    ASSERT_EQ(api_->StreamCreate(&stream_, cu::kStreamNonBlocking), cu::kSuccess);
    ASSERT_EQ(skud_connect(daemon_->address.c_str(), &client_), 0) << skud_last_error();
  }

  void TearDown() override {
    skud_disconnect(client_);
    if (stream_ != nullptr) api_->StreamDestroy(stream_);
  }

  PlanHandle PlanOf(const char* problem) {
    skud_plan_t* plan = nullptr;
    if (skud_plan(client_, problem, &plan) != 0) throw std::runtime_error(skud_last_error());
    return {plan, skud_plan_free};
  }

  // Device memory that holds first, first + 1, ...
  float* Counting(int count, float first = 0) {
    Floats values(count);
    std::iota(values.begin(), values.end(), first);
    std::byte* memory = memory_.emplace_back(Ok(device_->Allocate(int64_t{4} * count))).get();
    EXPECT_EQ(
        device_->Upload(memory, {reinterpret_cast<const char*>(values.data()), 4 * values.size()}),
        absl::OkStatus());
    return reinterpret_cast<float*>(memory);
  }

  Floats Read(const float* memory, int count) {
    EXPECT_EQ(api_->StreamSynchronize(stream_), cu::kSuccess);
    Floats values(count);
    Ok(device_->Download(reinterpret_cast<const std::byte*>(memory), int64_t{4} * count))
        .copy(reinterpret_cast<char*>(values.data()), 4 * values.size());
    return values;
  }

  int Launch(const PlanHandle& plan, std::vector<void*> pointers) {
    return skud_launch(plan.get(), pointers.data(), pointers.size(), stream_);
  }

  std::unique_ptr<Daemon> daemon_;
  std::unique_ptr<Device> device_;
  const cu::Api* api_ = nullptr;
  std::shared_ptr<CudaContext> context_;
  std::unique_ptr<CudaContext::Scope> scope_;
  std::vector<Memory> memory_;
  cu::Stream stream_ = nullptr;
  skud_client_t* client_ = nullptr;
};

TEST_F(InProcess, AFrameworkNamesItsGpuAndNeedsNoCurrentContext) {
  skud_plan_t* loaded = nullptr;
  std::jthread([&] {
    EXPECT_NE(skud_plan_on(client_, "neg f32:4", /*gpu=*/99, 60'000, &loaded), 0);
    EXPECT_EQ(skud_plan_on(client_, "neg f32:4", /*gpu=*/0, 300'000, &loaded), 0)
        << skud_last_error();
  }).join();
  float* const out = Counting(4);
  ASSERT_EQ(Launch({loaded, skud_plan_free}, {Counting(4, 1), out}), 0) << skud_last_error();
  EXPECT_EQ(Read(out, 4), (Floats{-1, -2, -3, -4}));
}

TEST_F(InProcess, CodesArePreparedOnceWhenBoundAndAtEachLaunchOtherwise) {
  const PlanHandle plan = PlanOf("quantized_linear f16:32 u8:2x32 f16:2x1 const=1 on_miss=default");
  const auto filled = [&](const std::string& bytes) {
    std::byte* const memory = memory_.emplace_back(Ok(device_->Allocate(64))).get();
    EXPECT_EQ(device_->Upload(memory, bytes), absl::OkStatus());
    return memory;
  };
  std::string ones;
  for (int i = 0; i < 32; ++i) ones.append({0, 0x3C});
  const std::string codes = std::string(32, 1) + std::string(32, 2);
  const auto expect_right = [&](const PlanHandle& how, void* given) {
    float* const y = Counting(1);
    EXPECT_EQ(Launch(how, {filled(ones), given, filled(ones), y}), 0) << skud_last_error();
    EXPECT_EQ(std::bit_cast<uint32_t>(Read(y, 1)[0]), 0x54005000);  // 32 and 64.
  };
  expect_right(plan, filled(codes));

  skud_constant_t* constant = nullptr;
  skud_plan_t* bound = nullptr;
  ASSERT_EQ(skud_constant("u8:2x32", filled(codes), 0, &constant), 0) << skud_last_error();
  ASSERT_EQ(skud_bind(plan.get(), &constant, 1, &bound), 0) << skud_last_error();
  expect_right({bound, skud_plan_free}, nullptr);
  std::byte* const restored = filled(ones);
  EXPECT_EQ(skud_constant_read(constant, restored), 0) << skud_last_error();
  EXPECT_EQ(Ok(device_->Download(restored, 64)), codes);
  skud_constant_free(constant);
}

TEST_F(InProcess, ASequenceRunsOverAConstantOfItsGpu) {
  const PlanHandle add = PlanOf("add f32:4 f32:4 const=1 on_miss=default");
  skud_constant_t* constant = nullptr;
  skud_plan_t* bound = nullptr;
  const Floats on_host(4);
  ASSERT_EQ(skud_constant("f32:4", on_host.data(), -1, &constant), 0);
  EXPECT_EQ(skud_bind(add.get(), &constant, 1, &bound), 3);
  skud_constant_free(constant);
  ASSERT_EQ(skud_constant("f32:4", Counting(4, 10), 0, &constant), 0) << skud_last_error();
  ASSERT_EQ(skud_bind(add.get(), &constant, 1, &bound), 0) << skud_last_error();
  const skud_place_t first[] = {{0, 0}, {0, 0}, {2, 0}};
  const skud_place_t second[] = {{2, 0}, {0, 0}, {1, 0}};
  const skud_step_t steps[] = {{bound, first, 3}, {bound, second, 3}};
  skud_sequence_t* sequence = nullptr;
  ASSERT_EQ(skud_sequence(2, steps, 2, &sequence), 0) << skud_last_error();
  float* const y = Counting(4);
  void* const pointers[] = {Counting(4), y};
  EXPECT_EQ(skud_sequence_launch(sequence, pointers, 2, stream_), 0) << skud_last_error();
  EXPECT_EQ(Read(y, 4), (Floats{20, 23, 26, 29}));
  skud_sequence_free(sequence);
  skud_plan_free(bound);
  skud_constant_free(constant);
}

TEST_F(InProcess, PlansOutliveTheirClientAndTheDaemon) {
  const PlanHandle plan = PlanOf("flip f32:5+1 dims=0");
  EXPECT_EQ(Json::parse(skud_plan_json(plan.get()))["source"], "PLAN_SOURCE_TUNED");
  skud_disconnect(std::exchange(client_, nullptr));
  daemon_->Stop(SIGKILL);
  float* out = Counting(5);
  ASSERT_EQ(Launch(plan, {Counting(6) + 1, out}), 0) << skud_last_error();
  EXPECT_EQ(Read(out, 5), (Floats{5, 4, 3, 2, 1}));
}

// While it captures, the driver refuses any allocation or synchronisation.
TEST_F(InProcess, DependentLaunchesAreCapturedInAGraphThatOutlivesThem) {
  PlanHandle flip = PlanOf("flip f32:5+1 dims=0 on_miss=default");
  PlanHandle pad = PlanOf("pad f32:5 pad=1,0 value=9 on_miss=default");
  float* a = Counting(6);
  float* b = Counting(5, 100);
  cu::Graph graph = nullptr;
  ASSERT_EQ(api_->StreamBeginCapture(stream_, cu::kCaptureThreadLocal), cu::kSuccess);
  EXPECT_EQ(Launch(flip, {a + 1, b}), 0) << skud_last_error();
  EXPECT_EQ(Launch(pad, {b, a}), 0) << skud_last_error();
  ASSERT_EQ(api_->StreamEndCapture(stream_, &graph), cu::kSuccess);
  EXPECT_EQ(Read(b, 1), Floats{100});
  flip.reset();
  pad.reset();

  cu::GraphExec executable = nullptr;
  ASSERT_EQ(api_->GraphInstantiateWithFlags(&executable, graph, 0), cu::kSuccess);
  for (int replay = 0; replay < 3; ++replay)
    ASSERT_EQ(api_->GraphLaunch(executable, stream_), cu::kSuccess);
  EXPECT_EQ(Read(a, 6), (Floats{9, 5, 4, 3, 2, 1}));
  api_->GraphExecDestroy(executable);
  api_->GraphDestroy(graph);
}

TEST_F(InProcess, LoadingAndFreeingSpareAnotherThreadsCapture) {
  const PlanHandle flip = PlanOf("flip f32:5 dims=0 on_miss=default");
  const std::vector<void*> pointers{Counting(5), Counting(5)};
  ASSERT_EQ(api_->StreamBeginCapture(stream_, cu::kCaptureGlobal), cu::kSuccess);
  EXPECT_EQ(Launch(flip, pointers), 0) << skud_last_error();
  std::jthread([&] {
    const CudaContext::Scope scope(*context_);
    skud_plan_t* plan = nullptr;
    EXPECT_EQ(skud_plan(client_, "fma f32:4 f32:4 f32:4 on_miss=default", &plan), 0)
        << skud_last_error();
    skud_plan_free(plan);  // It has workspace.
  }).join();
  cu::Graph graph = nullptr;
  ASSERT_EQ(api_->StreamEndCapture(stream_, &graph), cu::kSuccess);
  api_->GraphDestroy(graph);
}

TEST_F(InProcess, TheDefaultStreamTakesNoOtherGpusTensors) {
  cu::Device second = 0;
  if (api_->DeviceGet(&second, 1) != cu::kSuccess) GTEST_SKIP() << "there is only one GPU";
  const PlanHandle plan = PlanOf("flip f32:4 dims=0 on_miss=default");
  void* const own[] = {Counting(4), Counting(4)};
  const auto other = Ok(CudaContext::RetainPrimary(*api_, second));
  const Memory foreign = Ok(AllocateIn(other, 16));
  void* const mixed[] = {own[0], foreign.get()};
  const CudaContext::Scope scope(*other);
  EXPECT_EQ(skud_launch(plan.get(), own, 2, nullptr), 0) << skud_last_error();
  EXPECT_EQ(skud_launch(plan.get(), mixed, 2, nullptr), 3);
  EXPECT_THAT(skud_last_error(), HasSubstr("tensor 1 is on cuda:1"));
}

TEST_F(InProcess, APointerThatThePlanCannotTakeIsAnErrorAndNotAFault) {
  const PlanHandle plan = PlanOf("flip f32:8 dims=0 on_miss=default");
  float* in = Counting(16);
  float* out = Counting(8);
  const std::pair<std::vector<void*>, const char*> cases[] = {{{in + 1, out}, "4 bytes past"},
                                                              {{in, nullptr}, "null"},
                                                              {{in, in + 4}, "overlaps"},
                                                              {{in}, "1 pointers"}};
  for (const auto& [pointers, message] : cases) {
    EXPECT_EQ(Launch(plan, pointers), 3);
    EXPECT_THAT(skud_last_error(), HasSubstr(message));
  }
  ASSERT_EQ(Launch(plan, {in + 4, out}), 0);
  EXPECT_EQ(Read(out, 2), (Floats{11, 10}));
}

TEST_F(InProcess, WorkspaceIsThePlansOwnOrTheCallers) {
  const PlanHandle plan = PlanOf("fma f32:4 f32:4 f32:4 on_miss=default");
  ASSERT_EQ(skud_plan_workspace_bytes(plan.get()), 4);
  float* x = Counting(4);
  float* out = Counting(4);
  float* workspace = Counting(1);
  ASSERT_EQ(Launch(plan, {x, x, x, out}), 0);
  EXPECT_EQ(Read(out, 4), (Floats{0, 2, 6, 12}));
  EXPECT_EQ(Read(workspace, 1), Floats{0});
  ASSERT_EQ(Launch(plan, {x, x, x, out, workspace}), 0);
  EXPECT_NE(Read(workspace, 1), Floats{0});  // It counts its runs there.
  EXPECT_EQ(
      skud_plan_workspace_bytes(PlanOf("fma f32:4 f32:4 f32:4 on_miss=default workspace=0").get()),
      0);
}

TEST_F(InProcess, EachStreamHasAWorkspaceOfItsOwn) {
  const PlanHandle plan = PlanOf("fma f32:4 f32:4 f32:4 on_miss=default");
  float* x = Counting(4);
  void* const pointers[] = {x, x, x, Counting(4)};
  cu::Stream other = nullptr;
  ASSERT_EQ(api_->StreamCreate(&other, cu::kStreamNonBlocking), cu::kSuccess);
  const auto free_after_launch = [&](cu::Stream stream) {
    EXPECT_EQ(skud_launch(plan.get(), pointers, 4, stream), 0) << skud_last_error();
    EXPECT_EQ(api_->StreamSynchronize(stream), cu::kSuccess);
    return Ok(device_->FreeBytes());
  };
  const int64_t before = free_after_launch(stream_);
  const int64_t after = free_after_launch(other);
  if (daemon_->launcher[0].ends_with("emulated")) {  // A real driver counts whole pages.
    EXPECT_EQ(before - after, 4);
    EXPECT_EQ(free_after_launch(other), after);
  }
  api_->StreamDestroy(other);
}

TEST_F(InProcess, ACapturedWorkspaceGoesWithItsGraph) {
  if (!daemon_->launcher[0].ends_with("emulated"))
    GTEST_SKIP() << "a real driver counts whole pages";
  const char* problem = "fma f32:4 f32:4 f32:4 on_miss=default";
  float* x = Counting(4);
  float* out = Counting(4, 9);
  const int64_t before = Ok(device_->FreeBytes());
  const auto held = [&] {
    PlanOf(problem);
    return before - Ok(device_->FreeBytes());
  };
  cu::Graph graph = nullptr;
  PlanHandle plan = PlanOf(problem);
  ASSERT_EQ(api_->StreamBeginCapture(stream_, cu::kCaptureThreadLocal), cu::kSuccess);
  EXPECT_EQ(Launch(plan, {x, x, x, out}), 0) << skud_last_error();
  ASSERT_EQ(api_->StreamEndCapture(stream_, &graph), cu::kSuccess);
  plan.reset();
  cu::GraphExec executable = nullptr;
  ASSERT_EQ(api_->GraphInstantiateWithFlags(&executable, graph, 0), cu::kSuccess);
  api_->GraphDestroy(graph);
  EXPECT_EQ(held(), 4);
  ASSERT_EQ(api_->GraphLaunch(executable, stream_), cu::kSuccess);
  EXPECT_EQ(Read(out, 4), (Floats{0, 2, 6, 12}));
  api_->GraphExecDestroy(executable);
  EXPECT_EQ(held(), 0);
}

TEST_F(InProcess, ABadIndexIsTheErrorOfALaterLaunch) {
  const PlanHandle neg = PlanOf("neg f32:2 on_miss=default");
  float* out = Counting(3, 7);
  for (const std::string problem : {"index_select f32:3 i32:2 dim=0", "gather f32:3 i32:2 dim=0",
                                    "index_add f32:3 i32:2 f32:2 dim=0",
                                    "index_add f32:3 i32:2 f32:2 dim=0 deterministic=false"}) {
    const PlanHandle plan = PlanOf((problem + " on_miss=default").c_str());
    for (const bool is_bad : {false, true}) {
      // As integers, the floats 0 and 1 are 0 and a billion.
      float* const indices = Counting(2);
      if (!is_bad) {
        ASSERT_TRUE(device_->Fill(reinterpret_cast<std::byte*>(indices), 0, 8).ok());
      }
      std::vector<void*> pointers{Counting(3, 5), indices, out};
      if (problem.starts_with("index_add")) pointers.insert(pointers.begin() + 2, Counting(2));
      ASSERT_EQ(Launch(plan, pointers), 0) << skud_last_error();
      EXPECT_GE(Read(out, 1)[0], 5);
      EXPECT_EQ(Launch(neg, {Counting(2), out}), is_bad ? 11 : 0) << problem;
    }
  }
  EXPECT_THAT(skud_last_error(),
              HasSubstr("an earlier launch on this GPU had an index out of range"));
}

TEST_F(InProcess, AFrameworkWithNoAllocatorOrStreamIsLentThem) {
  void* memory = nullptr;
  ASSERT_EQ(skud_gpu_allocate(0, 8, &memory), 0) << skud_last_error();
  void* const pointers[] = {Counting(2, 1), memory};
  ASSERT_EQ(skud_launch(PlanOf("neg f32:2 on_miss=default").get(), pointers, 2, nullptr), 0);
  ASSERT_EQ(skud_gpu_wait(0, nullptr), 0) << skud_last_error();
  EXPECT_EQ(Read(static_cast<float*>(memory), 2), (Floats{-1, -2}));
  skud_gpu_free(0, memory);
  EXPECT_EQ(skud_gpu_allocate(0, size_t{1} << 50, &memory), 8);
}

TEST_F(InProcess, TheCallersCublasIsTunedFor) {
  if (!daemon_->launcher[0].ends_with("emulated"))
    GTEST_SKIP() << "only the emulation has two versions";
  const CallersLibrary own = LoadedCublas();
  const TempFolder other;
  std::filesystem::copy(own.path, other.path());
  other.Write("version", "120900");
  daemon_->settings.push_back("LD_LIBRARY_PATH=" + other.path().string());
  daemon_->Restart();
  const std::string problem = "gemm f32:8x4 f32:4x4 backend=cublas";
  const PlanHandle plan = PlanOf(problem.c_str());
  const Json json = Json::parse(skud_plan_json(plan.get()));
  EXPECT_EQ(json["source"], "PLAN_SOURCE_TUNED");
  EXPECT_THAT(json["environment"]["compiler"].get<std::string>(), testing::EndsWith(own.version));
  float* out = Counting(32);
  ASSERT_EQ(Launch(plan, {Counting(32), Counting(16), out}), 0) << skud_last_error();
  EXPECT_EQ(Read(out, 2), (Floats{56, 62}));
  const Json daemons = daemon_->Tune(problem);
  EXPECT_EQ(daemons["source"], "PLAN_SOURCE_TUNED");
  EXPECT_THAT(daemons["environment"]["compiler"].get<std::string>(), testing::EndsWith("120900"));
}

TEST_F(InProcess, ACublasThatTheDaemonCannotLoadGetsALabelledDefault) {
  if (!daemon_->launcher[0].ends_with("emulated"))
    GTEST_SKIP() << "only the emulation has two versions";
  daemon_->settings.emplace_back("SKUD_EMULATED_CUBLAS=120900");
  daemon_->Restart();
  const PlanHandle plan = PlanOf("gemm f32:8x4 f32:4x4 backend=cublas");
  const Json json = Json::parse(skud_plan_json(plan.get()));
  EXPECT_EQ(json["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(json["note"].get<std::string>(), HasSubstr("cuBLASLt 120900"));
  EXPECT_TRUE(json["steps"][0]["matmul"]["algorithm"].empty());
  float* out = Counting(32);
  ASSERT_EQ(Launch(plan, {Counting(32), Counting(16), out}), 0) << skud_last_error();
  EXPECT_EQ(Read(out, 2), (Floats{56, 62}));
}

TEST_F(InProcess, ARememberedPlanLoadsAfterItsBinaryIsPruned) {
  const char* problem = "floor f32:64";
  const Client client = Ok(Client::Connect({daemon_->address}));
  const Plan remembered =
      Ok(client.GetPlan(problem, {FirstGpu().value_or(DeviceInfo{}).uuid, OnMiss::kWait}));
  std::filesystem::remove_all(daemon_->database + ".kernels");
  daemon_->Restart();
  const LoadedPlan loaded = Ok(client.Load(problem));
  EXPECT_EQ(loaded.plan().variant(), remembered.variant());
  float* const out = Counting(64);
  ASSERT_TRUE(loaded.Launch(std::vector<void*>{Counting(64, 7.5), out}, stream_).ok());
  EXPECT_EQ(Read(out, 2), (Floats{7, 8}));
}

TEST_F(InProcess, TheCpusPlanIsGivenOnlyToThoseWhoAskForIt) {
  const Client client = Ok(Client::Connect({daemon_->address}));
  EXPECT_NE(Ok(client.Load("neg f32:4", {.device = "cpu"})).plan().device(), "cpu");
  Floats x{1, 2, 3, 4};
  Floats y(4);
  ASSERT_TRUE(Ok(client.LoadForCpu("neg f32:4"))
                  .Launch(std::array<void*, 2>{x.data(), y.data()}, stream_)
                  .ok());
  EXPECT_EQ(y, (Floats{-1, -2, -3, -4}));
}

TEST_F(InProcess, AnEmptyProblemLaunchesNothing) {
  EXPECT_EQ(Launch(PlanOf("flip f32:0 dims=0"), {nullptr, nullptr}), 0);
}

TEST_F(InProcess, IsAnNvtxRangeUnderAProfiler) {
  if (testing::UnitTest::GetInstance()->test_to_run_count() > 1)
    GTEST_SKIP() << "a process looks for a profiler only once";
  const TempFolder folder;
  const std::string source = folder.Write("nvtx.cc", R"(#include <stdio.h>
      static FILE* const log = fopen(LOG, "w");
      extern "C" int nvtxRangePushA(const char* name) { return fprintf(log, "[%s", name); }
      extern "C" int nvtxRangePop() { return fputs("]", log), fflush(log); })");
  ASSERT_EQ(Process({"g++", "-shared", "-fPIC", "-DLOG=\"" + folder / "log" + "\"", source, "-o",
                     folder / "libnvtx3interop.so.1"})
                .Wait()
                .status,
            0);
  const PlanHandle plan = PlanOf("neg f32:64");
  setenv("NVTX_INJECTION64_PATH", "profiler.so", 1);
  setenv("SKUD_CUDA_PATH", folder.path().c_str(), 1);
  EXPECT_EQ(Launch(plan, {Counting(64), Counting(64)}), 0);
  EXPECT_EQ(Slurp(folder / "log"), "[neg f32:64]");
}

}  // namespace
}  // namespace skud::test
