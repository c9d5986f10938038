#include "server/rpc/service.h"

#include <google/protobuf/descriptor.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "core/base/status.h"
#include "core/plan/function.h"
#include "proto/release.h"
#include "proto/schema.h"
#include "server/rpc/autotune_call.h"
#include "server/rpc/decision_calls.h"
#include "server/rpc/definition_calls.h"
#include "server/rpc/execute_call.h"
#include "server/rpc/function_calls.h"
#include "server/rpc/listener.h"
#include "server/rpc/plan_calls.h"
#include "server/rpc/save_call.h"
#include "server/rpc/self_test.h"
#include "server/rpc/status_calls.h"
#include "server/rpc/transfers.h"
#include "skud/v1/service.grpc.pb.h"

namespace skud {
namespace {

using Context = grpc::ServerContext;

// A status travels in a header, and clients refuse those past 8 KiB. Escaping may triple it.
constexpr size_t kMaxMessageBytes = 2000;

// Enough to compile and verify a default.
constexpr absl::Duration kTimeForADefault = absl::Seconds(5);

absl::Status Gone() { return absl::CancelledError("the client has gone"); }

// Empty for a program with stubs of its own.
std::optional<std::string> ReleaseOf(const Context& context) {
  const auto header = context.client_metadata().find(kReleaseHeader);
  if (header == context.client_metadata().end()) return std::nullopt;
  return std::string(header->second.begin(), header->second.end());
}

absl::Status CheckIsOwner(const Context& context) {
  if (IsFromOwner(context)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("a definition is code that the daemon runs, so only its own user (", geteuid(),
                   ") or root may add or remove one, over a Unix socket"));
}

// A library is code too, so only those who may define an op may name one.
template <typename Request>
Request Permitted(const Context& context, Request request) {
  if (request.caller().has_cublas() && !IsFromOwner(context))
    request.mutable_caller()->clear_cublas();
  return request;
}

template <typename Message>
Send<Message> Sender(grpc::ServerWriter<Message>* writer) {
  return [writer](const Message& message) {
    return writer->Write(message) ? absl::OkStatus() : Gone();
  };
}

class Service final : public v1::Skud::Service {
 public:
  explicit Service(Node& node) : node_(node) {
    const auto& service = *Schema().FindServiceByName(v1::Skud::service_full_name());
    for (int i = 0; i < service.method_count(); ++i) {
      const std::string method(service.method(i)->name());
      latencies_.emplace(method, node.timings.OfRpc(method));
    }
  }

  grpc::Status Plan(Context* context, const v1::PlanRequest* request,
                    v1::PlanResponse* response) override {
    return Answer(__func__, *context, [&] {
      return skud::GetPlan(node_, Permitted(*context, *request), DeadlineOf(context), *response);
    });
  }

  grpc::Status PlanAll(Context* context, const v1::PlanAllRequest* request,
                       v1::PlanAllResponse* response) override {
    return Answer(__func__, *context, [&] {
      return skud::PlanAll(node_, Permitted(*context, *request), DeadlineOf(context), *response);
    });
  }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return Answer(__func__, *context, [&] {
      return skud::Tune(node_, Permitted(*context, *request), DeadlineOf(context), Sender(writer));
    });
  }

  grpc::Status Autotune(
      Context* context,
      grpc::ServerReaderWriter<v1::AutotuneResponse, v1::AutotuneRequest>* stream) override {
    return Answer(__func__, *context, [&] {
      return skud::Autotune(node_, DeadlineOf(context),
                            {[&](v1::AutotuneRequest& request) { return stream->Read(&request); },
                             [&](const v1::AutotuneResponse& response) {
                               return stream->Write(response) ? absl::OkStatus() : Gone();
                             },
                             [&] { context->TryCancel(); }});
    });
  }

  grpc::Status GetBinary(Context* context, const v1::GetBinaryRequest* request,
                         v1::GetBinaryResponse* response) override {
    return Answer(__func__, *context, [&] { return skud::GetBinary(node_, *request, *response); });
  }

  grpc::Status Execute(Context* context, const v1::ExecuteRequest* request,
                       v1::ExecuteResponse* response) override {
    return Answer(__func__, *context,
                  [&] { return skud::Execute(node_, *request, DeadlineOf(context), *response); });
  }

  grpc::Status Attach(
      Context* context,
      grpc::ServerReaderWriter<v1::AttachResponse, v1::AttachRequest>* stream) override {
    return Answer(__func__, *context, [&]() -> absl::Status {
      SKUD_ASSIGN_OR_RETURN(const std::string session,
                            node_.buffers.BeginSession([context] { context->TryCancel(); }));
      v1::AttachResponse response;
      response.set_session(session);
      stream->Write(response);
      for (v1::AttachRequest ignored; stream->Read(&ignored);) {
      }
      node_.buffers.EndSession(session);
      return absl::OkStatus();
    });
  }

  grpc::Status CreateBuffer(Context* context, const v1::CreateBufferRequest* request,
                            v1::CreateBufferResponse* response) override {
    return Answer(__func__, *context, [&]() -> absl::Status {
      SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, node_.planner.FindDevice(request->device()));
      SKUD_ASSIGN_OR_RETURN(const uint64_t id,
                            node_.buffers.Create(request->session(), *device, request->bytes(),
                                                 DeadlineOf(context).check));
      response->set_buffer(id);
      return absl::OkStatus();
    });
  }

  grpc::Status ReleaseBuffer(Context* context, const v1::ReleaseBufferRequest* request,
                             v1::ReleaseBufferResponse* /*response*/) override {
    return Answer(__func__, *context,
                  [&] { return node_.buffers.Release(request->session(), request->buffer()); });
  }

  grpc::Status Upload(Context* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* /*response*/) override {
    const auto read = [&](v1::UploadRequest& request) { return reader->Read(&request); };
    return Answer(__func__, *context,
                  [&] { return skud::Upload(node_, DeadlineOf(context), read); });
  }

  grpc::Status Download(Context* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    return Answer(__func__, *context, [&] {
      return skud::Download(node_, *request, DeadlineOf(context), Sender(writer));
    });
  }

  grpc::Status Describe(Context* context, const v1::ProblemRequest* request,
                        v1::DescribeResponse* response) override {
    return Answer(__func__, *context, [&] {
      if (IsFunctionProblem(request->problem()))
        return DescribeFunction(node_, *request, *response);
      return skud::Describe(node_, Permitted(*context, *request), *response);
    });
  }

  grpc::Status Variants(Context* context, const v1::ProblemRequest* request,
                        v1::VariantsResponse* response) override {
    return Answer(__func__, *context,
                  [&] { return skud::Variants(node_, Permitted(*context, *request), *response); });
  }

  grpc::Status Explain(Context* context, const v1::ProblemRequest* request,
                       v1::ExplainResponse* response) override {
    return Answer(__func__, *context, [&] {
      if (IsFunctionProblem(request->problem())) return ExplainFunction(node_, *request, *response);
      return skud::Explain(node_, Permitted(*context, *request), DeadlineOf(context), *response);
    });
  }

  grpc::Status List(Context* context, const v1::ListRequest* request,
                    grpc::ServerWriter<v1::ListResponse>* writer) override {
    return Answer(__func__, *context, [&] { return skud::List(node_, *request, Sender(writer)); });
  }

  grpc::Status Forget(Context* context, const v1::ForgetRequest* request,
                      v1::ForgetResponse* response) override {
    return Answer(__func__, *context, [&] { return skud::Forget(node_, *request, *response); });
  }

  grpc::Status Pin(Context* context, const v1::PinRequest* request,
                   v1::PinResponse* response) override {
    return Answer(__func__, *context, [&] {
      if (IsFunctionProblem(request->problem())) return PinFunction(node_, *request, *response);
      return skud::Pin(node_, Permitted(*context, *request), DeadlineOf(context), *response);
    });
  }

  grpc::Status Import(Context* context, const v1::ImportRequest* request,
                      v1::ImportResponse* response) override {
    return Answer(__func__, *context, [&] { return skud::Import(node_, *request, *response); });
  }

  grpc::Status Save(Context* context, const v1::SaveRequest* request,
                    grpc::ServerWriter<v1::SaveResponse>* writer) override {
    return Answer(__func__, *context, [&] {
      return skud::Save(node_, Permitted(*context, *request), DeadlineOf(context), Sender(writer));
    });
  }

  grpc::Status GetWorkload(Context* context, const v1::GetWorkloadRequest* /*request*/,
                           v1::GetWorkloadResponse* response) override {
    return Answer(__func__, *context, [&] { skud::GetWorkload(node_, *response); });
  }

  grpc::Status GetStatus(Context* context, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* response) override {
    return Answer(__func__, *context, [&] { return skud::GetStatus(node_, *response); });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* /*request*/,
                        grpc::ServerWriter<v1::ListJobsResponse>* writer) override {
    return Answer(__func__, *context, [&] { return skud::ListJobs(node_, Sender(writer)); });
  }

  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* /*response*/) override {
    return Answer(__func__, *context, [&] { return skud::CancelJob(node_, *request); });
  }

  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    return Answer(__func__, *context, [&] { skud::ListDevices(node_, *response); });
  }

  grpc::Status ListOps(Context* context, const v1::ListOpsRequest* /*request*/,
                       v1::ListOpsResponse* response) override {
    return Answer(__func__, *context, [&] { skud::ListOps(node_, *response); });
  }

  grpc::Status Define(Context* context, const v1::DefineRequest* request,
                      v1::DefineResponse* response) override {
    return Answer(__func__, *context, [&] {
      SKUD_RETURN_IF_ERROR(CheckIsOwner(*context));
      return skud::Define(node_, *request, *response);
    });
  }

  grpc::Status Undefine(Context* context, const v1::UndefineRequest* request,
                        v1::UndefineResponse* /*response*/) override {
    return Answer(__func__, *context, [&] {
      SKUD_RETURN_IF_ERROR(CheckIsOwner(*context));
      return skud::Undefine(node_, *request);
    });
  }

  grpc::Status ListDefinitions(Context* context, const v1::ListDefinitionsRequest* request,
                               v1::ListDefinitionsResponse* response) override {
    return Answer(__func__, *context,
                  [&] { return skud::ListDefinitions(node_, *request, *response); });
  }

  grpc::Status SelfTest(Context* context, const v1::SelfTestRequest* request,
                        grpc::ServerWriter<v1::SelfTestResponse>* writer) override {
    return Answer(__func__, *context, [&] {
      return skud::SelfTest(node_, *request, DeadlineOf(context), Sender(writer));
    });
  }

  grpc::Status Ping(Context* context, const v1::PingRequest* /*request*/,
                    v1::PingResponse* response) override {
    return Answer(__func__, *context, [&] {
      response->set_release(SKUD_RELEASE);
      return CheckSameRelease(ReleaseOf(*context).value_or(""), SKUD_RELEASE);
    });
  }

 private:
  Deadline DeadlineOf(Context* context) const {
    const absl::Duration left = absl::FromChrono(context->deadline()) - absl::Now();
    return {[context] { return context->IsCancelled() ? Gone() : absl::OkStatus(); },
            node_.options.clock() + (left - std::min(kTimeForADefault, left / 2))};
  }

  // `serve` returns a Status, or nothing if it cannot fail.
  template <typename Serve>
  grpc::Status Answer(std::string_view method, const Context& context, Serve serve) const {
    const auto start = std::chrono::steady_clock::now();
    absl::Status status = CheckSameRelease(ReleaseOf(context).value_or(SKUD_RELEASE), SKUD_RELEASE);
    try {
      if constexpr (std::is_void_v<decltype(serve())>) {
        if (status.ok()) serve();
      } else {
        if (status.ok()) status = serve();
      }
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the daemon ran out of memory");
    }
    latencies_.find(method)->second(absl::FromChrono(std::chrono::steady_clock::now() - start));
    return {static_cast<grpc::StatusCode>(status.code()),
            std::string(status.message().substr(0, kMaxMessageBytes))};
  }

  Node& node_;
  std::map<std::string, Timings::Series, std::less<>> latencies_;  // By method.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeService(Node& node) { return std::make_unique<Service>(node); }

}  // namespace skud
