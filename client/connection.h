#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <optional>

#include "client/caller.h"
#include "client/direct_call.h"
#include "client/fork_guard.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/tls.h"
#include "skud/client.h"
#include "skud/v1/service.grpc.pb.h"

namespace skud {

// Problems, devices and variants are ASCII. Protobuf would refuse other bytes without saying why.
absl::Status CheckText(std::initializer_list<absl::string_view> texts);

// For what needs gRPC's own library. FailedPrecondition in a forked child.
absl::Status CheckNotForked();

// A channel to the daemon, and the ways to call it. A forked child cannot use the channel, and
// makes each call on a socket of its own. Thread-safe.
class Connection {
 public:
  using Stub = v1::Skud::Stub;
  using Timeout = std::optional<std::chrono::milliseconds>;  // Empty means the client's own.

  template <typename Request, typename Response>
  using Unary = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);
  template <typename Request, typename Response>
  using Streaming = std::unique_ptr<grpc::ClientReader<Response>> (Stub::*)(grpc::ClientContext*,
                                                                            const Request&);

  // It waits for the daemon, which must be of this release.
  static absl::StatusOr<std::shared_ptr<Connection>> Create(ClientOptions options);
  Connection(ClientOptions options, const std::optional<Tls>& tls);

  // Another connection, on one socket whose peer has passed ConnectIfTrusted. It is never made
  // again, so no other daemon can take that one's place.
  absl::StatusOr<std::shared_ptr<Connection>> Trusted(const std::string& trusted_user,
                                                      Timeout timeout) const;
  Connection(ClientOptions options, Descriptor socket, std::string trusted_user);

  const std::string& address() const { return options_.address; }
  Stub& stub() const { return *stub_; }

  // Sets the call's deadline, and waits a while for the daemon if it is not connected.
  absl::Status Prepare(grpc::ClientContext& context, Timeout timeout) const;
  absl::Status FromGrpc(const grpc::Status& status) const;

  // For a call that must not be repeated.
  template <typename Request, typename Response>
  absl::StatusOr<Response> CallOnce(Unary<Request, Response> method, const Request& request,
                                    Timeout timeout = {}) const {
    Response response;
    const auto keep = [&](Response& only) {
      response = std::move(only);
      return absl::OkStatus();
    };
    SKUD_RETURN_IF_ERROR(AsThisCaller(request, timeout, [&](const Request& own) {
      if (IsForkedChild()) return ReadDirectly<Response>(own, timeout, keep);
      grpc::ClientContext context;
      SKUD_RETURN_IF_ERROR(Prepare(context, timeout));
      return FromGrpc((stub().*method)(&context, own, &response));
    }));
    return response;
  }

  // If the daemon goes away under the call, it is made once more, within the same deadline.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Unary<Request, Response> method, const Request& request,
                                Timeout timeout = {}) const {
    using std::chrono::steady_clock;
    const bool was_connected = IsConnected();
    const steady_clock::time_point start = steady_clock::now();
    absl::StatusOr<Response> response = CallOnce(method, request, timeout);
    if (!was_connected || !absl::IsUnavailable(response.status())) return response;
    AwaitDisconnection();
    const auto spent = std::chrono::ceil<std::chrono::milliseconds>(steady_clock::now() - start);
    return CallOnce(method, request, timeout.value_or(options_.timeout) - spent);
  }

  // Hands each message of a stream to `receive`, whose error ends the call.
  template <typename Request, typename Response, typename Receive>
  absl::Status Read(Streaming<Request, Response> method, const Request& request, Timeout timeout,
                    Receive receive) const {
    return AsThisCaller(request, timeout, [&](const Request& own) {
      if (IsForkedChild()) return ReadDirectly<Response>(own, timeout, receive);
      grpc::ClientContext context;
      SKUD_RETURN_IF_ERROR(Prepare(context, timeout));
      const auto reader = (stub().*method)(&context, own);
      absl::Status status;
      for (Response response; status.ok() && reader->Read(&response);) status = receive(response);
      if (!status.ok()) context.TryCancel();
      status.Update(FromGrpc(reader->Finish()));
      return status;
    });
  }

  // The same for any method that takes one request, by its name and with encoded messages.
  absl::Status Exchange(const std::string& method, const std::string& request, bool has_caller,
                        Timeout timeout, ReceiveBytes receive) const;

  // An Autotune stream, with encoded messages. It has no deadline, since the daemon would take one
  // that passed for a crash.
  absl::Status Autotune(const std::string& request, ReplyWithBytes reply) const;

  bool IsConnected() const;

 private:
  using Attempt = absl::FunctionRef<absl::Status(const v1::Caller&)>;

  // Makes the attempt once more, if the daemon must first be lent this process's definitions.
  absl::Status WithLoans(Timeout timeout, Attempt attempt) const;

  template <typename Request, typename Call>
  absl::Status AsThisCaller(const Request& request, Timeout timeout, Call send) const {
    if constexpr (requires { request.caller(); }) {
      return WithLoans(timeout, [&](const v1::Caller& caller) {
        if (caller.ByteSizeLong() == 0) return send(request);
        Request own = request;
        *own.mutable_caller() = caller;
        return send(own);
      });
    } else {
      return send(request);
    }
  }

  // Each method's answer is named after it.
  template <typename Response, typename Receive>
  absl::Status ReadDirectly(const google::protobuf::MessageLite& request, Timeout timeout,
                            Receive& receive) const {
    Response response;
    return Send(MethodAnsweredBy(response), request.SerializeAsString(), timeout,
                [&](const std::string& bytes) {
                  return response.ParseFromString(bytes)
                             ? receive(response)
                             : absl::InternalError("the daemon's answer is malformed");
                });
  }

  static std::string MethodAnsweredBy(const google::protobuf::MessageLite& response);
  absl::Status Send(const std::string& method, const std::string& request, Timeout timeout,
                    ReceiveBytes receive) const;
  absl::Status SendDirectly(const std::string& path, const std::string& request, Timeout timeout,
                            ReplyWithBytes reply, bool has_more) const;
  absl::Status AutotuneOnce(const std::string& request, ReplyWithBytes reply) const;
  void AwaitDisconnection() const;

  ClientOptions options_;
  bool has_tls_ = false;
  // If its daemon must be trusted. Then its channel is one socket, and has no state to ask for.
  std::optional<std::string> trusted_user_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace skud
