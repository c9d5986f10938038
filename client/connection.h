#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <optional>

#include "core/file.h"
#include "core/status.h"
#include "core/tls.h"
#include "skud/client.h"
#include "skud/v1/service.grpc.pb.h"

namespace skud {

// Problems, devices and variants are ASCII. Protobuf would refuse other bytes without saying why.
absl::Status CheckText(std::initializer_list<absl::string_view> texts);

// FailedPrecondition in a forked child.
absl::Status CheckNotForked();

// A channel to the daemon, and the ways to call it. Thread-safe.
class Connection {
 public:
  using Stub = v1::Skud::Stub;
  using Timeout = std::optional<std::chrono::milliseconds>;  // Empty means the client's own.

  template <typename Request, typename Response>
  using Unary = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);
  template <typename Request, typename Response>
  using Streaming = std::unique_ptr<grpc::ClientReader<Response>> (Stub::*)(grpc::ClientContext*,
                                                                            const Request&);

  // It does not connect until the first call.
  static absl::StatusOr<std::shared_ptr<Connection>> Create(ClientOptions options);
  Connection(ClientOptions options, const std::optional<Tls>& tls);

  // Another connection, on one socket whose peer has passed ConnectIfTrusted. It is never made
  // again, so no other daemon can take that one's place.
  absl::StatusOr<std::shared_ptr<Connection>> Trusted(const std::string& trusted_user,
                                                      Timeout timeout) const;
  Connection(ClientOptions options, Descriptor socket);

  grpc::Channel& channel() const { return *channel_; }
  Stub& stub() const { return *stub_; }

  // Sets the call's deadline, and waits a while for the daemon if it is not connected.
  absl::Status Prepare(grpc::ClientContext& context, Timeout timeout) const;
  absl::Status FromGrpc(const grpc::Status& status) const;

  // For a call that must not be repeated.
  template <typename Request, typename Response>
  absl::StatusOr<Response> CallOnce(Unary<Request, Response> method, const Request& request,
                                    Timeout timeout = {}) const {
    grpc::ClientContext context;
    SKUD_RETURN_IF_ERROR(Prepare(context, timeout));
    Response response;
    const grpc::Status status = (stub().*method)(&context, request, &response);
    if (!status.ok()) return FromGrpc(status);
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
    grpc::ClientContext context;
    SKUD_RETURN_IF_ERROR(Prepare(context, timeout));
    const auto reader = (stub().*method)(&context, request);
    absl::Status status;
    for (Response response; status.ok() && reader->Read(&response);) status = receive(response);
    if (!status.ok()) context.TryCancel();
    status.Update(FromGrpc(reader->Finish()));
    return status;
  }

  bool IsConnected() const;

 private:
  void AwaitDisconnection() const;

  ClientOptions options_;
  bool has_tls_ = false;
  bool is_one_socket_ = false;  // Then its channel has no state to ask for.
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace skud
