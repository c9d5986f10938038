// How soon a tuned plan is ready to launch, and what skud_launch adds to the driver's own call.
// Needs a GPU, and a daemon that has tuned the problem and been restarted since.

#include "bench/measure.h"
#include "client/connection.h"
#include "core/base/status.h"
#include "proto/conversions.h"
#include "runtime/cuda/device.h"
#include "runtime/packing.h"
#include "skud/skud.h"

namespace skud {
namespace {

constexpr int kRounds = 201;
constexpr int kLaunches = 200;

absl::Status FromC(int code) { return {static_cast<absl::StatusCode>(code), skud_last_error()}; }

// The plan's one kernel, with its arguments packed ahead: what a program with no skud would have.
class BareLaunch {
 public:
  absl::Status Prepare(const std::string& problem, const std::shared_ptr<CudaContext>& context) {
    SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create({}));
    v1::PlanRequest request;
    request.set_problem(problem);
    SKUD_ASSIGN_OR_RETURN(const v1::PlanResponse response,
                          connection->Call(&Connection::Stub::Plan, request));
    if (response.plan().steps_size() != 1) return Invalid("the problem must take one launch");
    for (const v1::Tensor& message : response.plan().tensors()) {
      SKUD_ASSIGN_OR_RETURN(const Tensor tensor, FromProto(message));
      SKUD_ASSIGN_OR_RETURN(memory_.emplace_back(),
                            AllocateIn(context, tensor.view.storage_bytes()));
      pointers_.push_back(memory_.back().get() + tensor.view.first_byte());
    }
    SKUD_ASSIGN_OR_RETURN(const Step step, FromProto(response.plan().steps(0)));
    if (!std::holds_alternative<GpuKernel>(step)) return Invalid("its step is not a GPU kernel");
    step_ = std::get<GpuKernel>(step);
    v1::GetBinaryRequest binary;
    binary.set_binary(step_.binary);
    SKUD_ASSIGN_OR_RETURN(const auto image, connection->Call(&Connection::Stub::GetBinary, binary));
    SKUD_ASSIGN_OR_RETURN(
        function_,
        context->Load(step_, {{step_.binary, std::make_shared<const std::string>(image.image())}}));
    SKUD_ASSIGN_OR_RETURN(
        const auto packed,
        PackedArguments::Pack(step_.arguments, static_cast<int>(pointers_.size())));
    packed.Bind(pointers_.data(), buffer_, addresses_);
    shared_bytes_ = static_cast<unsigned>(step_.shared_bytes());
    return absl::OkStatus();
  }

  cu::Result Launch(const cu::Api& api, cu::Stream stream) {
    cu::LaunchAttribute dependent{.id = cu::kProgrammaticStreamSerialization, .value = {1}};
    const cu::LaunchConfig config{{static_cast<unsigned>(step_.grid[0]), 1, 1},
                                  {static_cast<unsigned>(step_.block[0]), 1, 1},
                                  shared_bytes_,
                                  stream,
                                  &dependent,
                                  step_.dependent_launch ? 1U : 0U};
    return api.LaunchKernelEx(&config, function_, addresses_, nullptr);
  }

  const Pointers& pointers() const { return pointers_; }

 private:
  std::vector<Memory> memory_;
  Pointers pointers_;
  GpuKernel step_;
  cu::Function function_ = nullptr;
  unsigned shared_bytes_ = 0;
  alignas(16) std::byte buffer_[PackedArguments::kMaxBytes] = {};
  void* addresses_[PackedArguments::kMaxCount] = {};
};

absl::Status Run(const std::string& problem) {
  SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
  SKUD_ASSIGN_OR_RETURN(const auto context, CudaContext::RetainPrimary(*api, 0));
  const CudaContext::Scope scope(*context);
  cu::Stream stream = nullptr;
  SKUD_RETURN_IF_ERROR(SKUD_CU(*api, StreamCreate, &stream, cu::kStreamNonBlocking));

  skud_client_t* client = nullptr;
  skud_plan_t* plan = nullptr;
  SKUD_RETURN_IF_ERROR(FromC(skud_connect(nullptr, &client)));
  int failure = 0;
  const double ready_us = MicrosecondsPerCall(
      1, [&] { failure = skud_plan(client, (problem + " on_miss=fail").c_str(), &plan); });
  SKUD_RETURN_IF_ERROR(FromC(failure));
  BareLaunch bare;
  SKUD_RETURN_IF_ERROR(bare.Prepare(problem, context));

  // Under capture the calls do the host's work alone, so no full queue can hold them up.
  const auto time_captured = [&](auto launch) {
    cu::Graph graph = nullptr;
    failure |= api->StreamBeginCapture(stream, cu::kCaptureThreadLocal);
    const double time_us = MicrosecondsPerCall(kLaunches, [&] { failure |= launch(); });
    failure |= api->StreamEndCapture(stream, &graph);
    failure |= api->GraphDestroy(graph);
    return time_us;
  };
  std::vector<double> added_us;
  for (int round = 0; round < kRounds; ++round) {
    const double bare_us = time_captured([&] { return bare.Launch(*api, stream); });
    added_us.push_back(time_captured([&] {
                         return skud_launch(plan, bare.pointers().data(), bare.pointers().size(),
                                            stream);
                       }) -
                       bare_us);
  }
  if (failure != 0) return absl::InternalError("a launch failed");
  skud_plan_free(plan);
  skud_disconnect(client);
  absl::Status status =
      AtMost("first plan after a restart, ready to launch, ms", ready_us / 1e3, 5);
  status.Update(AtMost("skud_launch over a bare launch, us", Median(added_us), 1));
  return status;
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "PROBLEM", skud::Run); }
