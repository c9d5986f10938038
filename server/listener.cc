#include "server/listener.h"

#include <grp.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "core/address.h"
#include "core/file_lock.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

constexpr std::chrono::seconds kGrace(2);

// Each call under way, and so each session, has a thread.
constexpr int kMaxCalls = 4096;

// A remote client whose host has vanished closes nothing, so its silence must free its buffers.
constexpr int kPingPeriodMs = 30'000;
constexpr int kPingTimeoutMs = 30'000;

absl::StatusOr<gid_t> FindGroup(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (gid_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  return Invalid("there is no group ", Quoted(name));
}

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs = {{tls->key, tls->certificate}};
  return grpc::SslServerCredentials(options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Claim(const ListenerOptions& options) {
  auto listener = std::make_unique<Listener>();
  SKUD_ASSIGN_OR_RETURN(listener->address_, ResolveAddress(options.address));
  SKUD_ASSIGN_OR_RETURN(listener->tls_, LoadTls(listener->address_, options.tls));
  const std::optional<std::filesystem::path> path = SocketPath(listener->address_);
  if (!options.group.empty()) {
    if (!path || options.address.empty())
      return Invalid("--group needs --listen unix:PATH, in a folder that the group can reach");
    SKUD_ASSIGN_OR_RETURN(listener->group_, FindGroup(options.group));
  }
  if (path) {
    // gRPC would silently take a live socket over, and delete it when its first owner stopped.
    SKUD_ASSIGN_OR_RETURN(listener->lock_, LockExclusively(*path));
  }
  return listener;
}

Listener::Listener() = default;
Listener::~Listener() = default;

absl::Status Listener::Start(grpc::Service& service) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address_, CredentialsOf(tls_), &port);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls));
  const std::optional<std::filesystem::path> path = SocketPath(address_);
  if (!path) {
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingPeriodMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons could share a port.
  builder.RegisterService(&service);
  const mode_t usual = umask(0077);  // The socket's mode follows it.
  server_ = builder.BuildAndStart();
  umask(usual);
  if (server_ == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address_,
                     tls_ ? "; the port is taken, or the key is not the certificate's" : ""));
  }
  if (!path) address_ = absl::StrCat(address_.substr(0, address_.rfind(':')), ":", port);
  if (path && group_ &&
      (chown(path->c_str(), -1, *group_) != 0 || chmod(path->c_str(), 0660) != 0)) {
    absl::Status refused = absl::ErrnoToStatus(
        errno, absl::StrCat("cannot open ", path->string(), " to group ", *group_));
    Stop();
    return refused;
  }
  server_->GetHealthCheckService()->SetServingStatus("skud.v1.Skud", true);
  return absl::OkStatus();
}

void Listener::ReportNotServing() { server_->GetHealthCheckService()->Shutdown(); }

void Listener::Stop() {
  server_->Shutdown(std::chrono::system_clock::now() + kGrace);
  server_.reset();
}

}  // namespace skud
