#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/file.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace skud {

// One address, on which one service is offered with gRPC's health and reflection.
class Listener {
 public:
  // Makes sure that the address is free, and fit to listen on with no authentication: a Unix socket
  // or loopback. AlreadyExists if another daemon has it.
  static absl::StatusOr<std::unique_ptr<Listener>> Claim(const std::string& address);

  Listener(std::string address, Descriptor lock);
  ~Listener();

  // A Unix socket is open to its owner alone. `service` must live until Stop.
  absl::Status Start(grpc::Service& service);

  // With the port that was chosen, if it was 0.
  const std::string& address() const { return address_; }

  void ReportNotServing();

  // Gives calls a moment to finish, and cancels the rest.
  void Stop();

 private:
  std::string address_;
  Descriptor lock_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace skud
