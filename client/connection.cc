#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/byte_buffer.h>

#include <algorithm>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/trust.h"
#include "core/base/address.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/definition/definition.h"
#include "proto/release.h"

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
      "this process was forked from one that had connected to skud, so it can have no buffers in "
      "the daemon, and can reach only one on a Unix socket");
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(ClientOptions options) {
  SKUD_ASSIGN_OR_RETURN(options.address, ResolveAddress(options.address));
  const TlsFiles& files = options.tls;
  SKUD_ASSIGN_OR_RETURN(const std::optional<Tls> tls,
                        LoadTls(options.address, {files.certificate, files.key, files.authority}));
  WatchForForks();
  auto connection = MakeParentOwned<Connection>(std::move(options), tls);
  SKUD_ASSIGN_OR_RETURN(const v1::PingResponse daemon,
                        connection->Call(&Stub::Ping, v1::PingRequest()));
  SKUD_RETURN_IF_ERROR(CheckSameRelease(SKUD_RELEASE, daemon.release()));
  return connection;
}

Connection::Connection(ClientOptions options, const std::optional<Tls>& tls)
    : options_(std::move(options)), has_tls_(tls.has_value()) {
  if (IsForkedChild()) return;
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
  return MakeParentOwned<Connection>(options_, std::move(socket), trusted_user);
}

Connection::Connection(ClientOptions options, Descriptor socket, std::string trusted_user)
    : options_(std::move(options)), trusted_user_(std::move(trusted_user)) {
  if (IsForkedChild()) return;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  channel_ = grpc::CreateCustomInsecureChannelFromFd(options_.address, socket.release(), arguments);
  stub_ = v1::Skud::NewStub(channel_);
}

bool Connection::IsConnected() const {
  return !IsForkedChild() && !trusted_user_ &&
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
  context.AddMetadata(kReleaseHeader, SKUD_RELEASE);
  // If it is still not connected after this, the call fails at once.
  if (!trusted_user_ && !IsConnected())
    channel_->WaitForConnected(now + std::min(allowed, options_.connect_timeout));
  return absl::OkStatus();
}

absl::Status Connection::WithLoans(Timeout timeout, Attempt attempt) const {
  absl::Status status = attempt(ThisCaller(address()));
  if (!absl::IsFailedPrecondition(status) ||
      !absl::StrContains(status.message(), kUnheldDefinition))
    return status;
  const std::vector<v1::DefineRequest> loans = Loans(address());
  for (const v1::DefineRequest& loan : loans) {
    SKUD_ASSIGN_OR_RETURN(const v1::DefineResponse lent, Call(&Stub::Define, loan, timeout));
    KeepDefinition(address(), loan, lent.definition());  // A header of its may have changed.
  }
  return loans.empty() ? status : attempt(ThisCaller(address()));
}

absl::Status Connection::Exchange(const std::string& method, const std::string& request,
                                  bool has_caller, Timeout timeout, ReceiveBytes receive) const {
  if (!has_caller) return Send(method, request, timeout, receive);
  return WithLoans(timeout, [&](const v1::Caller& caller) {
    // The field has one number in all requests, and encoded messages merge when they are joined.
    v1::PlanRequest more;
    *more.mutable_caller() = caller;
    return Send(method, request + more.SerializeAsString(), timeout, receive);
  });
}

std::string Connection::MethodAnsweredBy(const google::protobuf::MessageLite& response) {
  const std::string type(response.GetTypeName());
  return std::string(absl::StripSuffix(absl::StripPrefix(type, "skud.v1."), "Response"));
}

// On the wire, one response is a stream of one.
absl::Status Connection::Send(const std::string& method, const std::string& request,
                              Timeout timeout, ReceiveBytes receive) const {
  const std::string path = absl::StrCat("/", v1::Skud::service_full_name(), "/", method);
  const auto no_reply =
      [&](const std::string& response) -> absl::StatusOr<std::optional<std::string>> {
    SKUD_RETURN_IF_ERROR(receive(response));
    return std::nullopt;
  };
  if (IsForkedChild()) return SendDirectly(path, request, timeout, no_reply, /*has_more=*/false);
  grpc::ClientContext context;
  SKUD_RETURN_IF_ERROR(Prepare(context, timeout));
  const grpc::Slice sent(request);
  const std::unique_ptr<grpc::ClientReader<grpc::ByteBuffer>> reader(
      grpc::internal::ClientReaderFactory<grpc::ByteBuffer>::Create(
          channel_.get(), {path.c_str(), grpc::internal::RpcMethod::SERVER_STREAMING}, &context,
          grpc::ByteBuffer(&sent, 1)));
  absl::Status status;
  for (grpc::ByteBuffer response; status.ok() && reader->Read(&response);) {
    grpc::Slice whole;
    status = FromGrpc(response.DumpToSingleSlice(&whole));
    if (status.ok()) status = receive({whole.begin(), whole.end()});
  }
  if (!status.ok()) context.TryCancel();
  status.Update(FromGrpc(reader->Finish()));
  return status;
}

absl::Status Connection::Autotune(const std::string& request, ReplyWithBytes reply) const {
  const std::string path = absl::StrCat("/", v1::Skud::service_full_name(), "/Autotune");
  if (IsForkedChild()) return SendDirectly(path, request, kForever, reply, /*has_more=*/true);
  // If the daemon had gone before it answered at all, the call is made once more.
  bool may_retry = IsConnected();
  absl::Status status = AutotuneOnce(request, [&](const std::string& response) {
    may_retry = false;
    return reply(response);
  });
  if (!may_retry || !absl::IsUnavailable(status)) return status;
  AwaitDisconnection();
  return AutotuneOnce(request, reply);
}

absl::Status Connection::AutotuneOnce(const std::string& request, ReplyWithBytes reply) const {
  grpc::ClientContext context;
  SKUD_RETURN_IF_ERROR(Prepare(context, kForever));
  const auto stream = stub().Autotune(&context);
  absl::StatusOr<std::optional<std::string>> next = request;
  v1::AutotuneRequest sent;
  for (v1::AutotuneResponse response; next.ok() && next->has_value() &&
                                      sent.ParseFromString(next->value_or("")) &&
                                      stream->Write(sent) && stream->Read(&response);)
    next = reply(response.SerializeAsString());
  if (!next.ok()) context.TryCancel();
  absl::Status status = next.status();
  status.Update(FromGrpc(stream->Finish()));
  return status;
}

absl::Status Connection::SendDirectly(const std::string& path, const std::string& request,
                                      Timeout timeout, ReplyWithBytes reply, bool has_more) const {
  if (!SocketPath(address())) return CheckNotForked();
  const std::chrono::milliseconds allowed = std::min(timeout.value_or(options_.timeout), kForever);
  if (allowed.count() <= 0) return absl::DeadlineExceededError("Deadline Exceeded");
  const auto give_up = system_clock::now() + std::min(allowed, options_.connect_timeout);
  const auto connect = [&] {
    return trusted_user_ ? ConnectIfTrusted(address(), *trusted_user_) : ConnectTo(address());
  };
  absl::StatusOr<Descriptor> socket = connect();
  while (absl::IsUnavailable(socket.status()) && system_clock::now() < give_up) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    socket = connect();
  }
  SKUD_RETURN_IF_ERROR(socket.status());
  absl::Status own;
  const auto noted = [&](const std::string& bytes) {
    auto next = reply(bytes);
    own = next.status();
    return next;
  };
  const absl::Status status = CallDirectly(*socket, path, request, allowed, noted, has_more);
  if (!own.ok()) return own;
  return FromGrpc({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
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
