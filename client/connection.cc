#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "client/fork_guard.h"
#include "client/trust.h"
#include "core/address.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

using std::chrono::system_clock;

// Past this, a deadline is as good as none, and cannot overflow.
constexpr std::chrono::milliseconds kForever = std::chrono::hours(24 * 365);

constexpr int kMaxMessageBytes = 64 << 20;

}  // namespace

absl::Status CheckText(std::initializer_list<absl::string_view> texts) {
  for (const absl::string_view text : texts) SKUD_RETURN_IF_ERROR(CheckAscii(text));
  return absl::OkStatus();
}

absl::Status CheckNotForked() {
  if (!IsForkedChild()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked from one that had connected to skud; connect only after forking, "
      "or start children with exec, as Python's \"spawn\" does");
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(ClientOptions options) {
  SKUD_RETURN_IF_ERROR(CheckNotForked());
  SKUD_ASSIGN_OR_RETURN(options.address, ResolveAddress(options.address));
  const TlsFiles& files = options.tls;
  SKUD_ASSIGN_OR_RETURN(const std::optional<Tls> tls,
                        LoadTls(options.address, {files.certificate, files.key, files.authority}));
  WatchForForks();
  return MakeParentOwned<Connection>(std::move(options), tls);
}

Connection::Connection(ClientOptions options, const std::optional<Tls>& tls)
    : options_(std::move(options)), has_tls_(tls.has_value()) {
  grpc::ChannelArguments arguments;
  // gRPC's own backoff grows to two minutes, but a daemon on this node is back within a second.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  const auto credentials = tls ? grpc::SslCredentials({tls->authority, tls->key, tls->certificate})
                               : grpc::InsecureChannelCredentials();
  channel_ = grpc::CreateCustomChannel(options_.address, credentials, arguments);
  stub_ = v1::Skud::NewStub(channel_);
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Trusted(const std::string& trusted_user,
                                                                Timeout timeout) const {
  absl::StatusOr<Descriptor> connected = ConnectIfTrusted(options_.address, trusted_user);
  if (absl::IsUnavailable(connected.status())) {  // A call waits for a daemon that is restarting.
    SKUD_RETURN_IF_ERROR(Call(&Stub::Ping, v1::PingRequest(), timeout).status());
    connected = ConnectIfTrusted(options_.address, trusted_user);
  }
  SKUD_ASSIGN_OR_RETURN(Descriptor socket, std::move(connected));
  return MakeParentOwned<Connection>(options_, std::move(socket));
}

Connection::Connection(ClientOptions options, Descriptor socket)
    : options_(std::move(options)), is_one_socket_(true) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  channel_ = grpc::CreateCustomInsecureChannelFromFd(options_.address, socket.release(), arguments);
  stub_ = v1::Skud::NewStub(channel_);
}

bool Connection::IsConnected() const {
  return !IsForkedChild() && !is_one_socket_ &&
         channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

// A daemon that is stopping refuses calls for a moment before it hangs up.
void Connection::AwaitDisconnection() const {
  channel_->WaitForStateChange(GRPC_CHANNEL_READY,
                               system_clock::now() + std::chrono::milliseconds(250));
}

absl::Status Connection::Prepare(grpc::ClientContext& context, Timeout timeout) const {
  SKUD_RETURN_IF_ERROR(CheckNotForked());
  const std::chrono::milliseconds allowed = std::min(timeout.value_or(options_.timeout), kForever);
  const system_clock::time_point now = system_clock::now();
  context.set_deadline(now + allowed);
  // If it is still not connected after this, the call fails at once.
  if (!is_one_socket_ && !IsConnected())
    channel_->WaitForConnected(now + std::min(allowed, options_.connect_timeout));
  return absl::OkStatus();
}

absl::Status Connection::FromGrpc(const grpc::Status& status) const {
  // A daemon that stops cancels the calls that are left.
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE ||
      status.error_code() == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError(
        absl::StrCat("no daemon answers at ", options_.address, " (", status.error_message(), ")",
                     has_tls_ ? ", or one side does not trust the other's certificate" : ""));
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace skud
