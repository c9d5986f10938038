#include "client/direct_call.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include <nghttp2/nghttp2.h>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "proto/release.h"

// As gRPC's PROTOCOL-HTTP2.md describes it.

namespace skud {
namespace {

// A flag for compression, and then the message's length.
constexpr size_t kPrefixBytes = 5;

constexpr int32_t kOnlyStream = 1;

// What nghttp2's callbacks work on.
struct Stream {
  std::string unsent;
  bool has_more = false;
  std::string received;
  std::map<std::string, std::string> headers;
  bool is_closed = false;

  static Stream& Of(void* self) { return *static_cast<Stream*>(self); }
};

using Http2Session = std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)>;

Http2Session OpenSession(Stream& stream) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_bytes,
                    const uint8_t* value, size_t value_bytes, uint8_t, void* self) {
        Stream::Of(self).headers[{name, name + name_bytes}].assign(value, value + value_bytes);
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks,
      [](nghttp2_session*, uint8_t, int32_t, const uint8_t* data, size_t bytes, void* self) {
        Stream::Of(self).received.append(reinterpret_cast<const char*>(data), bytes);
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(
      callbacks, [](nghttp2_session*, int32_t, uint32_t, void* self) {
        Stream::Of(self).is_closed = true;
        return 0;
      });
  nghttp2_session* session = nullptr;
  const int error = nghttp2_session_client_new(&session, callbacks, &stream);
  nghttp2_session_callbacks_del(callbacks);
  if (error != 0) throw std::bad_alloc();
  return {session, nghttp2_session_del};
}

void Submit(const Http2Session& session, const std::string& path,
            std::chrono::milliseconds timeout) {
  constexpr int64_t kMostInEightDigits = 99'999'999;
  std::vector<std::pair<std::string, std::string>> headers{
      {":method", "POST"},
      {":scheme", "http"},
      {":path", path},
      {":authority", "localhost"},
      {"grpc-timeout", absl::StrCat(std::min<int64_t>(timeout.count(), kMostInEightDigits), "m")},
      {"te", "trailers"},
      {"content-type", "application/grpc"},
      {kReleaseHeader, SKUD_RELEASE}};
  std::vector<nghttp2_nv> fields;
  fields.reserve(headers.size());
  for (auto& [name, value] : headers) {
    fields.push_back({reinterpret_cast<uint8_t*>(name.data()),
                      reinterpret_cast<uint8_t*>(value.data()), name.size(), value.size(),
                      NGHTTP2_NV_FLAG_NONE});
  }
  const nghttp2_data_provider body{.read_callback = [](nghttp2_session*, int32_t, uint8_t* into,
                                                       size_t room, uint32_t* flags,
                                                       nghttp2_data_source*, void* self) {
    Stream& stream = Stream::Of(self);
    if (stream.unsent.empty()) return ssize_t{NGHTTP2_ERR_DEFERRED};
    const size_t bytes = stream.unsent.copy(reinterpret_cast<char*>(into), room);
    stream.unsent.erase(0, bytes);
    if (stream.unsent.empty() && !stream.has_more) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(bytes);
  }};
  if (nghttp2_submit_settings(session.get(), NGHTTP2_FLAG_NONE, nullptr, 0) != 0 ||
      nghttp2_submit_request(session.get(), nullptr, fields.data(), fields.size(), &body, nullptr) <
          0)
    throw std::bad_alloc();
}

std::string Framed(const std::string& message) {
  std::string framed = std::string(kPrefixBytes, 0) + message;
  const uint32_t length = htonl(static_cast<uint32_t>(message.size()));
  std::memcpy(&framed[1], &length, sizeof(length));
  return framed;
}

absl::Status HandOverWhole(Stream& stream, ReplyWithBytes reply) {
  std::string& received = stream.received;
  while (received.size() >= kPrefixBytes) {
    uint32_t length = 0;
    std::memcpy(&length, &received[1], sizeof(length));
    if (received.size() - kPrefixBytes < ntohl(length)) break;
    SKUD_ASSIGN_OR_RETURN(const auto next, reply(received.substr(kPrefixBytes, ntohl(length))));
    if (next) stream.unsent += Framed(*next);
    received.erase(0, kPrefixBytes + ntohl(length));
  }
  return absl::OkStatus();
}

absl::Status StatusOf(Stream& stream) {
  int code = 0;
  if (!absl::SimpleAtoi(stream.headers["grpc-status"], &code))
    return absl::UnavailableError("it hung up");
  // The message is percent-encoded ASCII.
  std::string message;
  absl::CUnescape(
      absl::StrReplaceAll(stream.headers["grpc-message"], {{"\\", "\\\\"}, {"%", "\\u00"}}),
      &message);
  return {static_cast<absl::StatusCode>(code), message};
}

}  // namespace

absl::Status CallDirectly(const Descriptor& socket, const std::string& path,
                          const std::string& request, std::chrono::milliseconds timeout,
                          ReplyWithBytes reply, bool has_more) {
  const absl::Time deadline = SteadyNow() + absl::FromChrono(timeout);
  Stream stream{Framed(request), has_more};
  const Http2Session session = OpenSession(stream);
  Submit(session, path, timeout);

  std::string outgoing;
  std::array<uint8_t, 16 << 10> block;
  while (!stream.is_closed && !stream.headers.contains("grpc-status")) {
    const uint8_t* data = nullptr;
    for (ssize_t bytes = 0; (bytes = nghttp2_session_mem_send(session.get(), &data)) > 0;)
      outgoing.append(reinterpret_cast<const char*>(data), bytes);
    const ssize_t sent =
        send(socket.get(), outgoing.data(), outgoing.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    outgoing.erase(0, std::max<ssize_t>(sent, 0));
    const absl::Duration left = std::min(deadline - SteadyNow(), absl::Hours(1));
    if (left <= absl::ZeroDuration()) return absl::DeadlineExceededError("Deadline Exceeded");
    pollfd ready{.fd = socket.get(), .events = POLLIN};
    if (!outgoing.empty()) ready.events |= POLLOUT;
    poll(&ready, 1, static_cast<int>(absl::ToInt64Milliseconds(left)) + 1);
    const ssize_t count = recv(socket.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count <= 0 || nghttp2_session_mem_recv(session.get(), block.data(), count) < 0) break;
    SKUD_RETURN_IF_ERROR(HandOverWhole(stream, reply));
    if (!stream.unsent.empty()) nghttp2_session_resume_data(session.get(), kOnlyStream);
  }
  return StatusOf(stream);
}

}  // namespace skud
