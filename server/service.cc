#include "server/service.h"

#include <algorithm>

#include "core/status.h"
#include "proto/conversions.h"
#include "server/executor.h"
#include "server/queries.h"
#include "skud/v1/service.grpc.pb.h"

namespace skud {
namespace {

using Context = grpc::ServerContext;

// A status travels in a header, and clients refuse those past 8 KiB. Escaping may triple it.
constexpr size_t kMaxMessageBytes = 2000;

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxMessageBytes))};
}

absl::Status Gone() { return absl::CancelledError("the client has gone"); }

Patience PatienceOf(Context* context) {
  return [context] { return context->IsCancelled() ? Gone() : absl::OkStatus(); };
}

template <typename Message>
Send<Message> Sender(grpc::ServerWriter<Message>* writer) {
  return [writer](const Message& message) {
    return writer->Write(message) ? absl::OkStatus() : Gone();
  };
}

class Service final : public v1::Skud::Service {
 public:
  explicit Service(Node& node) : node_(node) {}

  grpc::Status Plan(Context* context, const v1::PlanRequest* request,
                    v1::PlanResponse* response) override {
    return ToGrpc(FillPlan(*request, PatienceOf(context), *response));
  }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return ToGrpc(skud::Tune(node_, *request, PatienceOf(context), Sender(writer)));
  }

  grpc::Status GetBinary(Context* /*context*/, const v1::GetBinaryRequest* request,
                         v1::GetBinaryResponse* response) override {
    return ToGrpc(skud::GetBinary(node_, *request, *response));
  }

  grpc::Status Execute(Context* context, const v1::ExecuteRequest* request,
                       v1::ExecuteResponse* response) override {
    return ToGrpc(skud::Execute(node_, *request, PatienceOf(context), *response));
  }

  grpc::Status Attach(
      Context* context,
      grpc::ServerReaderWriter<v1::AttachResponse, v1::AttachRequest>* stream) override {
    const absl::StatusOr<std::string> session =
        node_.buffers.BeginSession([context] { context->TryCancel(); });
    if (!session.ok()) return ToGrpc(session.status());
    v1::AttachResponse response;
    response.set_session(*session);
    stream->Write(response);
    for (v1::AttachRequest ignored; stream->Read(&ignored);) {
    }
    node_.buffers.EndSession(*session);
    return grpc::Status::OK;
  }

  grpc::Status CreateBuffer(Context* /*context*/, const v1::CreateBufferRequest* request,
                            v1::CreateBufferResponse* response) override {
    const absl::StatusOr<const DeviceInfo*> device = node_.planner.FindDevice(request->device());
    if (!device.ok()) return ToGrpc(device.status());
    const absl::StatusOr<uint64_t> id =
        node_.buffers.Create(request->session(), **device, request->bytes());
    response->set_buffer(id.value_or(0));
    return ToGrpc(id.status());
  }

  grpc::Status ReleaseBuffer(Context* /*context*/, const v1::ReleaseBufferRequest* request,
                             v1::ReleaseBufferResponse* /*response*/) override {
    return ToGrpc(node_.buffers.Release(request->session(), request->buffer()));
  }

  grpc::Status Upload(Context* /*context*/, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* /*response*/) override {
    return ToGrpc(Receive(*reader));
  }

  grpc::Status Download(Context* /*context*/, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    return ToGrpc(Transmit(request->range(), Sender(writer)));
  }

  grpc::Status Describe(Context* /*context*/, const v1::ProblemRequest* request,
                        v1::DescribeResponse* response) override {
    return ToGrpc(skud::Describe(node_, *request, *response));
  }

  grpc::Status Variants(Context* /*context*/, const v1::ProblemRequest* request,
                        v1::VariantsResponse* response) override {
    return ToGrpc(skud::Variants(node_, *request, *response));
  }

  grpc::Status Explain(Context* context, const v1::ProblemRequest* request,
                       v1::ExplainResponse* response) override {
    return ToGrpc(skud::Explain(node_, *request, PatienceOf(context), *response));
  }

  grpc::Status List(Context* /*context*/, const v1::ListRequest* request,
                    grpc::ServerWriter<v1::ListResponse>* writer) override {
    return ToGrpc(skud::List(node_, *request, Sender(writer)));
  }

  grpc::Status Forget(Context* /*context*/, const v1::ForgetRequest* request,
                      v1::ForgetResponse* response) override {
    return ToGrpc(skud::Forget(node_, *request, *response));
  }

  grpc::Status GetStatus(Context* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* response) override {
    return ToGrpc(skud::GetStatus(node_, *response));
  }

  grpc::Status ListDevices(Context* /*context*/, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    skud::ListDevices(node_, *response);
    return grpc::Status::OK;
  }

  grpc::Status ListOps(Context* /*context*/, const v1::ListOpsRequest* /*request*/,
                       v1::ListOpsResponse* response) override {
    skud::ListOps(*response);
    return grpc::Status::OK;
  }

  grpc::Status Ping(Context* /*context*/, const v1::PingRequest* /*request*/,
                    v1::PingResponse* /*response*/) override {
    return grpc::Status::OK;
  }

 private:
  absl::Status FillPlan(const v1::PlanRequest& request, const Patience& patience,
                        v1::PlanResponse& response) {
    SKUD_ASSIGN_OR_RETURN(const OnMiss on_miss, ReadOnMiss(request.on_miss()));
    SKUD_ASSIGN_OR_RETURN(
        const auto served,
        node_.planner.Plan({request.problem(), request.device(), request.variant(), on_miss,
                            /*force=*/false, request.library()},
                           patience));
    ToProto(served->plan, *response.mutable_plan());
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<DeviceBuffer>> BufferOf(const v1::BufferRange& range) {
    SKUD_ASSIGN_OR_RETURN(auto buffer, node_.buffers.Find(range.session(), range.buffer()));
    if (range.offset() < 0 || range.bytes() < 0 || range.bytes() > buffer->bytes - range.offset()) {
      return Invalid(range.bytes(), " bytes at offset ", range.offset(),
                     " lie outside a buffer of ", buffer->bytes);
    }
    return buffer;
  }

  absl::Status Receive(grpc::ServerReader<v1::UploadRequest>& reader) {
    v1::UploadRequest request;
    if (!reader.Read(&request)) return Invalid("the upload names no range");
    const v1::BufferRange range = request.range();
    SKUD_ASSIGN_OR_RETURN(const auto buffer, BufferOf(range));
    int64_t done = 0;
    for (bool more = true; more; more = reader.Read(&request)) {
      if (std::ssize(request.data()) > range.bytes() - done)
        return Invalid("the upload runs past its ", range.bytes(), " bytes");
      SKUD_RETURN_IF_ERROR(node_.pool.Use(*buffer->device, [&](Device& device) {
        return device.Upload(buffer->memory.get() + range.offset() + done, request.data());
      }));
      done += std::ssize(request.data());
    }
    return done == range.bytes()
               ? absl::OkStatus()
               : Invalid("the upload ended after ", done, " of ", range.bytes(), " bytes");
  }

  absl::Status Transmit(const v1::BufferRange& range, const Send<v1::DownloadResponse>& send) {
    SKUD_ASSIGN_OR_RETURN(const auto buffer, BufferOf(range));
    for (int64_t done = 0; done < range.bytes(); done += kChunkBytes) {
      v1::DownloadResponse response;
      SKUD_RETURN_IF_ERROR(node_.pool.Use(*buffer->device, [&](Device& device) -> absl::Status {
        SKUD_ASSIGN_OR_RETURN(*response.mutable_data(),
                              device.Download(buffer->memory.get() + range.offset() + done,
                                              std::min(kChunkBytes, range.bytes() - done)));
        return absl::OkStatus();
      }));
      SKUD_RETURN_IF_ERROR(send(response));
    }
    return absl::OkStatus();
  }

  Node& node_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeService(Node& node) { return std::make_unique<Service>(node); }

}  // namespace skud
