#include <google/protobuf/descriptor.h>
#include <grpcpp/support/byte_buffer.h>

#include "client/client_state.h"
#include "client/results.h"
#include "core/status.h"
#include "core/text.h"
#include "proto/schema.h"

namespace skud {
namespace {

using Method = google::protobuf::MethodDescriptor;

absl::StatusOr<const Method*> FindMethod(const std::string& name) {
  const auto& service = *Schema().FindServiceByName(v1::Skud::service_full_name());
  std::vector<std::string> names;
  for (int i = 0; i < service.method_count(); ++i) {
    const Method* const method = service.method(i);
    if (method->client_streaming()) continue;
    if (method->name() == name) return method;
    names.emplace_back(method->name());
  }
  return UnknownName("method", name, names);
}

// On the wire, one response is a stream of one.
absl::Status Exchange(const Connection& connection, const Method& method,
                      const std::string& request,
                      const std::function<bool(const std::string&)>& receive,
                      Connection::Timeout timeout) {
  SKUD_ASSIGN_OR_RETURN(const std::string bytes,
                        FromJson(std::string(method.input_type()->full_name()), request));
  const std::string path = absl::StrCat("/", method.service()->full_name(), "/", method.name());
  grpc::ClientContext context;
  SKUD_RETURN_IF_ERROR(connection.Prepare(context, timeout));
  const grpc::Slice sent(bytes);
  const std::unique_ptr<grpc::ClientReader<grpc::ByteBuffer>> reader(
      grpc::internal::ClientReaderFactory<grpc::ByteBuffer>::Create(
          &connection.channel(), {path.c_str(), grpc::internal::RpcMethod::SERVER_STREAMING},
          &context, grpc::ByteBuffer(&sent, 1)));
  absl::Status status;
  for (grpc::ByteBuffer response; status.ok() && reader->Read(&response);) {
    grpc::Slice whole;
    status = connection.FromGrpc(response.DumpToSingleSlice(&whole));
    if (status.ok() && !receive(ToJson(std::string(method.output_type()->full_name()),
                                       {whole.begin(), whole.end()}, /*indented=*/false)))
      status = absl::CancelledError("the caller ended the call");
  }
  if (!status.ok()) context.TryCancel();
  status.Update(connection.FromGrpc(reader->Finish()));
  return status;
}

}  // namespace

Status Client::Call(std::string_view method, std::string_view request,
                    const std::function<bool(const std::string& response)>& receive,
                    const CallOptions& options) const {
  const absl::StatusOr<const Method*> found = FindMethod(std::string(method));
  SKUD_PUBLISH_IF_ERROR(found.status());
  const bool may_decide = method == "Tune" || method == "Pin" || method == "Forget" ||
                          method == "Import" || method == "Define" || method == "Undefine";
  if (may_decide) ClearPlanCache();
  return Publish(
      Exchange(*state_->connection, **found, std::string(request), receive, options.timeout));
}

}  // namespace skud
