#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/tls.h"
#include "server/rpc/acceptor.h"

namespace grpc {
class Server;
class ServerContext;
class Service;
}  // namespace grpc

namespace skud {

struct ListenerOptions {
  std::string address;  // As for ResolveAddress.
  std::string group;    // A name or number, which may use a Unix socket besides its owner.
  Tls tls;              // Paths.
};

// Whether a Listener's call came over a Unix socket that this process's user or root connected.
bool IsFromOwner(const grpc::ServerContext& call);

// One address, on which one service is offered with gRPC's health and reflection.
class Listener {
 public:
  // Makes sure that the address is free, and that only those who should can use it. AlreadyExists
  // if another daemon has it.
  static absl::StatusOr<std::unique_ptr<Listener>> Claim(const ListenerOptions& options);

  Listener();
  ~Listener();

  // `service` must live until Stop.
  absl::Status Start(grpc::Service& service);

  // With the port that was chosen, if it was 0.
  const std::string& address() const { return acceptor_->address(); }
  absl::Status health() const { return acceptor_->health(); }
  bool WasUsed() { return acceptor_->WasUsed(); }

  // Takes no more connections, and tells those that it has that it is not serving.
  void Close();

  // Gives calls a moment to finish, and cancels the rest. A client that has stopped reading can
  // make it wait for ever.
  void Stop();

 private:
  std::optional<Tls> tls_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace skud
