#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <system_error>
#include <thread>

#include "client/client_state.h"
#include "client/fork_guard.h"
#include "client/results.h"
#include "client/trust.h"
#include "core/base/status.h"
#include "proto/conversions.h"

namespace skud {
namespace {

// A destructor must not hang on a daemon that does. The session's end frees the buffer anyway.
constexpr std::chrono::seconds kReleaseTimeout(5);

void SetRange(const Buffer::State& buffer, size_t offset, size_t bytes, v1::BufferRange& range) {
  range.set_session(buffer.session->id());
  range.set_buffer(buffer.id);
  range.set_offset(static_cast<int64_t>(offset));
  range.set_bytes(static_cast<int64_t>(bytes));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Open(std::shared_ptr<Connection> connection,
                                                       Connection::Timeout timeout) try {
  grpc::ClientContext limits;
  SKUD_RETURN_IF_ERROR(connection->Prepare(limits, timeout));
  if (const absl::StatusOr<Descriptor> socket = ConnectTo(connection->address()); socket.ok())
    HangUpInChildren(*socket);
  auto session = MakeParentOwned<Session>(std::move(connection));

  // The stream itself can have no deadline, so one is kept for its first message alone.
  std::jthread watchdog([&](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, stop, limits.deadline(), [] { return false; });
    if (!stop.stop_requested()) session->context_.TryCancel();
  });
  auto stream = session->connection_->stub().Attach(&session->context_);
  v1::AttachResponse response;
  const bool attached = stream->Read(&response);
  watchdog = {};
  if (!attached) {
    const grpc::Status status = stream->Finish();
    return status.ok() || std::chrono::system_clock::now() >= limits.deadline()
               ? absl::DeadlineExceededError("the daemon opened no session")
               : session->connection_->FromGrpc(status);
  }
  session->stream_ = std::move(stream);
  session->id_ = response.session();
  return session;
} catch (const std::system_error& error) {
  return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
}

Session::~Session() {
  if (stream_ == nullptr) return;
  context_.TryCancel();
  stream_->Finish();
}

absl::StatusOr<std::shared_ptr<const Buffer::State>> Client::State::CreateBuffer(
    size_t bytes, const CallOptions& options) {
  SKUD_RETURN_IF_ERROR(CheckNotForked());
  SKUD_RETURN_IF_ERROR(CheckText({options.device}));
  std::shared_ptr<Session> ended;
  while (true) {
    std::unique_lock lock(mutex);
    if (session == ended) {
      lock.unlock();
      SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<Session> opened,
                            Session::Open(connection, options.timeout));
      lock.lock();
      if (session == ended) session = opened;  // Unless another thread was quicker.
    }
    const std::shared_ptr<Session> owner = session;
    lock.unlock();

    v1::CreateBufferRequest request;
    request.set_session(owner->id());
    request.set_device(options.device);
    request.set_bytes(static_cast<int64_t>(bytes));
    const auto response =
        connection->Call(&Connection::Stub::CreateBuffer, request, options.timeout);
    if (response.ok())
      return std::make_shared<const Buffer::State>(owner, response->buffer(), bytes);
    // After a restart the daemon has forgotten the session, so open one more.
    if (!absl::IsNotFound(response.status()) || ended != nullptr) return response.status();
    ended = owner;
  }
}

Result<Buffer> Client::CreateBuffer(size_t bytes, const CallOptions& options) const {
  auto state = state_->CreateBuffer(bytes, options);
  if (!state.ok()) return Publish(state.status());
  return Buffer(*std::move(state));
}

Buffer::State::~State() {
  if (!session->connection().IsConnected()) return;
  v1::ReleaseBufferRequest request;
  request.set_session(session->id());
  request.set_buffer(id);
  session->connection()
      .CallOnce(&Connection::Stub::ReleaseBuffer, request, kReleaseTimeout)
      .IgnoreError();
}

absl::Status Buffer::State::Upload(std::span<const std::byte> from, size_t offset,
                                   Connection::Timeout timeout) const {
  grpc::ClientContext context;
  SKUD_RETURN_IF_ERROR(session->connection().Prepare(context, timeout));
  v1::UploadResponse response;
  const auto writer = session->connection().stub().Upload(&context, &response);
  v1::UploadRequest request;
  SetRange(*this, offset, from.size(), *request.mutable_range());
  for (bool open = true; open && (request.has_range() || !from.empty()); request.clear_range()) {
    const size_t count = std::min<size_t>(from.size(), kChunkBytes);
    request.mutable_data()->assign(reinterpret_cast<const char*>(from.data()), count);
    open = writer->Write(request);
    from = from.subspan(count);
  }
  writer->WritesDone();
  return session->connection().FromGrpc(writer->Finish());
}

absl::Status Buffer::State::Download(std::span<std::byte> into, size_t offset,
                                     Connection::Timeout timeout) const {
  SKUD_RETURN_IF_ERROR(CheckNotForked());
  v1::DownloadRequest request;
  SetRange(*this, offset, into.size(), *request.mutable_range());
  return session->connection().Read(
      &Connection::Stub::Download, request, timeout, [&](const v1::DownloadResponse& response) {
        if (response.data().size() > into.size())
          return absl::InternalError("the daemon sent too much");
        std::memcpy(into.data(), response.data().data(), response.data().size());
        into = into.subspan(response.data().size());
        return absl::OkStatus();
      });
}

size_t Buffer::size() const { return state_->bytes; }

Status Buffer::Upload(std::span<const std::byte> bytes, size_t offset) const {
  return Publish(state_->Upload(bytes, offset, {}));
}

Status Buffer::Download(std::span<std::byte> bytes, size_t offset) const {
  return Publish(state_->Download(bytes, offset, {}));
}

}  // namespace skud
