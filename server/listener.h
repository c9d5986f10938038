#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/file.h"
#include "core/tls.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace skud {

struct ListenerOptions {
  std::string address;  // As for ResolveAddress.
  std::string group;    // A name or number, which may use a Unix socket besides its owner.
  Tls tls;              // Paths.
};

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
  const std::string& address() const { return address_; }

  void ReportNotServing();

  // Gives calls a moment to finish, and cancels the rest.
  void Stop();

 private:
  std::string address_;
  std::optional<gid_t> group_;
  std::optional<Tls> tls_;
  Descriptor lock_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace skud
