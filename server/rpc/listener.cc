#include "server/rpc/listener.h"

#include <grp.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <openssl/pem.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "core/base/address.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/schema.h"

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

// gRPC would start all the same, and then hang up on everyone.
absl::Status CheckPems(const Tls& tls) {
  const auto read = [](const std::string& pem, auto parse, auto free) {
    const std::unique_ptr<BIO, decltype(&BIO_free)> input(
        BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
    return std::shared_ptr<
        std::remove_pointer_t<decltype(parse(nullptr, nullptr, nullptr, nullptr))>>(
        parse(input.get(), nullptr, nullptr, nullptr), free);
  };
  const auto certificate = read(tls.certificate, PEM_read_bio_X509, X509_free);
  const auto key = read(tls.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!certificate || !key || !read(tls.authority, PEM_read_bio_X509, X509_free))
    return Invalid("one of --tls-cert, --tls-key and --tls-ca is damaged");
  if (X509_check_private_key(certificate.get(), key.get()) == 1) return absl::OkStatus();
  return absl::FailedPreconditionError("the key is not the certificate's");
}

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs = {{tls->key, tls->certificate}};
  return grpc::SslServerCredentials(options);
}

bool IsOwners(const Descriptor& unix_connection) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(unix_connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

}  // namespace

// gRPC does not tell which connection a call came by. So the owner's connections enter with its
// local credentials, which change nothing on the wire, and which each call then shows.
bool IsFromOwner(const grpc::ServerContext& call) {
  const std::shared_ptr<const grpc::AuthContext> proof = call.auth_context();
  return proof != nullptr &&
         proof->FindPropertyValues(GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME) ==
             std::vector<grpc::string_ref>{"local"};
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Claim(const ListenerOptions& options) {
  auto listener = std::make_unique<Listener>();
  SKUD_ASSIGN_OR_RETURN(const std::string address, ResolveAddress(options.address));
  SKUD_ASSIGN_OR_RETURN(listener->tls_, LoadTls(address, options.tls));
  if (const auto& tls = listener->tls_) SKUD_RETURN_IF_ERROR(CheckPems(*tls));
  std::optional<gid_t> group;
  if (!options.group.empty()) {
    if (!SocketPath(address) || options.address.empty())
      return Invalid("--group needs --listen unix:PATH, in a folder that the group can reach");
    SKUD_ASSIGN_OR_RETURN(group, FindGroup(options.group));
  }
  SKUD_ASSIGN_OR_RETURN(listener->acceptor_, Acceptor::Claim(address, group));
  return listener;
}

Listener::Listener() = default;
Listener::~Listener() = default;

absl::Status Listener::Start(grpc::Service& service) {
  grpc::EnableDefaultHealthCheckService(true);
  PublishSchema();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  const auto entrance_with = [&](const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    return std::shared_ptr(builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials));
  };
  const auto entrance = entrance_with(CredentialsOf(tls_));
  const auto owners = SocketPath(address())
                          ? entrance_with(grpc::experimental::LocalServerCredentials(UDS))
                          : nullptr;
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls));
  if (!SocketPath(address())) {
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingPeriodMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  builder.RegisterService(&service);
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) return absl::InternalError("gRPC would not start");
  server_->GetHealthCheckService()->SetServingStatus("skud.v1.Skud", true);
  absl::Status started = acceptor_->Start([entrance, owners](int listener, Descriptor connection) {
    const bool is_owners = owners != nullptr && IsOwners(connection);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listener;
    parameters.fd = connection.release();
    (is_owners ? owners : entrance)->HandleNewConnection(&parameters);
  });
  if (!started.ok()) Stop();
  return started;
}

void Listener::Close() {
  server_->GetHealthCheckService()->Shutdown();
  acceptor_->Stop();
}

void Listener::Stop() {
  server_->Shutdown(std::chrono::system_clock::now() + kGrace);
  server_.reset();
}

}  // namespace skud
