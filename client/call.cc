#include <google/protobuf/descriptor.h>

#include "client/client_state.h"
#include "client/results.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/schema.h"

namespace skud {
namespace {

using Method = google::protobuf::MethodDescriptor;

absl::StatusOr<const Method*> FindMethod(const std::string& name) {
  const ForkLock lock;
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

absl::StatusOr<std::string> Encoded(const Method& method, std::string_view json) {
  const ForkLock lock;
  return FromJson(std::string(method.input_type()->full_name()), std::string(json));
}

std::string Decoded(const Method& method, const std::string& bytes) {
  const ForkLock lock;
  return ToJson(std::string(method.output_type()->full_name()), bytes, /*indented=*/false);
}

// As Client::Define and Client::Undefine do.
void NoteDefinitions(const std::string& address, std::string_view method,
                     const std::string& request, const std::string& response) {
  v1::UndefineRequest undefine;
  if (method == "Undefine" && undefine.ParseFromString(request))
    DropDefinition(address, undefine.name());
  v1::DefineRequest define;
  v1::DefineResponse defined;
  if (method == "Define" && define.ParseFromString(request) && defined.ParseFromString(response))
    KeepDefinition(address, std::move(define), defined.definition());
}

}  // namespace

Status Client::Call(std::string_view method, std::string_view request,
                    const std::function<bool(const std::string& response)>& receive,
                    const CallOptions& options) const {
  const absl::StatusOr<const Method*> found = FindMethod(std::string(method));
  SKUD_PUBLISH_IF_ERROR(found.status());
  const absl::StatusOr<std::string> bytes = Encoded(**found, request);
  SKUD_PUBLISH_IF_ERROR(bytes.status());
  const bool may_decide = method == "Tune" || method == "Pin" || method == "Forget" ||
                          method == "Import" || method == "Define" || method == "Undefine";
  if (may_decide) ClearPlanCache();
  const Connection& connection = *state_->connection;
  const bool has_caller = (*found)->input_type()->FindFieldByName("caller") != nullptr;
  return Publish(connection.Exchange(
      std::string(method), *bytes, has_caller, options.timeout, [&](const std::string& response) {
        NoteDefinitions(connection.address(), method, *bytes, response);
        return receive(Decoded(**found, response))
                   ? absl::OkStatus()
                   : absl::CancelledError("the caller ended the call");
      }));
}

}  // namespace skud
