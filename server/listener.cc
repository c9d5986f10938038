#include "server/listener.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>

#include <chrono>

#include "core/address.h"
#include "core/file_lock.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

constexpr std::chrono::seconds kGrace(2);

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Claim(const std::string& address) {
  Descriptor lock;
  if (const std::optional<std::filesystem::path> path = SocketPath(address)) {
    // gRPC would silently take a live socket over, and delete it when its first owner stopped.
    SKUD_ASSIGN_OR_RETURN(lock, LockExclusively(*path));
  } else if (const std::string host = address.substr(0, address.rfind(':'));
             host != "localhost" && host != "127.0.0.1" && host != "[::1]") {
    return Invalid("will not listen on ", Quoted(address),
                   " with no authentication; use unix:PATH, localhost, 127.0.0.1 or [::1]");
  }
  return std::make_unique<Listener>(address, std::move(lock));
}

Listener::Listener(std::string address, Descriptor lock)
    : address_(std::move(address)), lock_(std::move(lock)) {}

Listener::~Listener() = default;

absl::Status Listener::Start(grpc::Service& service) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address_, grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons could share a port.
  builder.RegisterService(&service);
  const mode_t usual = umask(0077);  // The socket's mode follows it.
  server_ = builder.BuildAndStart();
  umask(usual);
  if (server_ == nullptr)
    return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", address_));
  if (!SocketPath(address_))
    address_ = absl::StrCat(address_.substr(0, address_.rfind(':')), ":", port);
  server_->GetHealthCheckService()->SetServingStatus("skud.v1.Skud", true);
  return absl::OkStatus();
}

void Listener::ReportNotServing() { server_->GetHealthCheckService()->Shutdown(); }

void Listener::Stop() {
  server_->Shutdown(std::chrono::system_clock::now() + kGrace);
  server_.reset();
}

}  // namespace skud
