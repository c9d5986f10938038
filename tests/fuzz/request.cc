// Requests, through all of the daemon's checks. An input is a method's name on one line, and then
// its request in protobuf's text form, with SESSION for a session that owns buffer 1. The node's
// tuner is stopped, so a sound request ends as Unavailable where it would have run a kernel.

#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/conversions.h"
#include "proto/schema.h"
#include "server/rpc/decision_calls.h"
#include "server/rpc/execute_call.h"
#include "server/rpc/plan_calls.h"
#include "server/rpc/transfers.h"
#include "tests/fuzz/fuzz.h"

namespace skud::test {
namespace {

class Target {
 public:
  Target() {
    node_.tuner.Stop();
    node_.buffers.Create(session_, node_.inventory.devices.back(), 64).value();
  }

  absl::Status Call(absl::string_view method, absl::string_view text) {
    text_ = absl::StrReplaceAll(text, {{"SESSION", session_}});
    const auto drop = [](const auto&) { return absl::OkStatus(); };
    if (method == "Plan") return Unary(GetPlan);
    if (method == "Execute") return Unary(Execute);
    if (method == "Explain") return Unary(Explain);
    if (method == "Pin") return Unary(Pin);
    if (method == "Describe") return Unary(Describe);
    if (method == "Variants") return Unary(Variants);
    if (method == "GetBinary") return Unary(GetBinary);
    if (method == "Forget") return Unary(Forget);
    if (method == "Import") return Unary(Import);
    if (method == "Tune") return Tune(node_, Read<v1::TuneRequest>(), deadline_, drop);
    if (method == "List") return List(node_, Read<v1::ListRequest>(), drop);
    if (method == "Download") return Download(node_, Read<v1::DownloadRequest>(), deadline_, drop);
    if (method == "Upload") {
      return Upload(node_, deadline_, [&, left = 2](v1::UploadRequest& request) mutable {
        request = Read<v1::UploadRequest>();
        return left-- > 0;
      });
    }
    // What a client checks of a daemon's plan.
    return FromProto(Read<v1::Step>()).status();
  }

 private:
  // As much of it as parses.
  template <typename Request>
  Request Read() const {
    google::protobuf::TextFormat::Parser parser;
    parser.SetRecursionLimit(100);  // That of the wire's parser.
    Request request;
    static google::protobuf::DynamicMessageFactory factory;
    const std::unique_ptr<google::protobuf::Message> parsed(
        factory.GetPrototype(Schema().FindMessageTypeByName(request.GetTypeName()))->New());
    parser.ParseFromString(text_, parsed.get());
    request.ParseFromString(parsed->SerializeAsString());
    return request;
  }

  template <typename Request, typename Response>
  absl::Status Unary(absl::Status (*call)(Node&, const Request&, Response&)) {
    Response response;
    return call(node_, Read<Request>(), response);
  }

  template <typename Request, typename Response>
  absl::Status Unary(absl::Status (*call)(Node&, const Request&, const Deadline&, Response&)) {
    Response response;
    return call(node_, Read<Request>(), deadline_, response);
  }

  const google::protobuf::LogSilencer silencer_;
  const Catalog catalog_;
  Node node_{catalog_, {.quota_bytes = 1 << 20}, ResilientStore::Open("").value()};
  const std::string session_ = node_.buffers.BeginSession([] {}).value();
  const Deadline deadline_{[] { return absl::OkStatus(); }};
  std::string text_;
};

}  // namespace

void Fuzz(absl::string_view input) {
  static Target target;
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const absl::Status status = target.Call(parts.first, parts.second);
  Require(!absl::IsInternal(status) && !absl::IsUnknown(status) && !absl::IsDataLoss(status),
          status.ToString());
}

}  // namespace skud::test
