#include "server/rpc/acceptor.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/address.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kTickMs = 100;

// Connections leave this many for workers, the database and the fleet.
constexpr rlim_t kReservedDescriptors = 64;

void SetOption(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

// The lowest free descriptor is always taken, so all below this one are in use.
bool LeavesTooFew(const Descriptor& connection) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return connection.get() + std::min(kReservedDescriptors, limit.rlim_cur / 4) >= limit.rlim_cur;
}

// 0 if it is closed.
ino_t InodeOf(int descriptor) {
  struct stat facts{};
  return fstat(descriptor, &facts) == 0 ? facts.st_ino : 0;
}

// It lies in the same place for IPv4 and IPv6.
in_port_t& PortOf(sockaddr* address) { return reinterpret_cast<sockaddr_in*>(address)->sin_port; }

}  // namespace

Acceptor::Acceptor(std::string address, std::optional<gid_t> group)
    : address_(std::move(address)),
      path_(SocketPath(address_)),
      group_(group),
      lock_(path_.value_or("")) {}

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Claim(const std::string& address,
                                                          std::optional<gid_t> group) {
  auto acceptor = std::make_unique<Acceptor>(address, group);
  // A Unix socket appears only when the daemon is ready.
  SKUD_RETURN_IF_ERROR(acceptor->path_ ? acceptor->lock_.Hold() : acceptor->ListenOnPort());
  return acceptor;
}

absl::Status Acceptor::ListenOnPath(const std::filesystem::path& path) {
  const auto failure = [&](const std::string& doing) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot ", doing, ": ", std::strerror(errno)));
  };
  if (std::error_code absent; std::filesystem::is_socket(path, absent)) unlink(path.c_str());
  sockaddr_un address{.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0)
    return failure("listen on " + address_);
  socket_id_ = IdOf(path);
  // No one can connect before listen().
  if (group_ && chown(path.c_str(), -1, *group_) != 0)
    return failure(absl::StrCat("open ", path.string(), " to group ", *group_));
  if (chmod(path.c_str(), group_ ? 0660 : 0600) != 0 || listen(listener.get(), INT_MAX) != 0)
    return failure("listen on " + address_);
  sockets_.clear();
  sockets_.push_back(std::move(listener));
  return absl::OkStatus();
}

absl::Status Acceptor::ListenOnPort() {
  const auto failure = [&](const char* why) {
    return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", address_, ": ", why));
  };
  const size_t colon = address_.rfind(':');
  uint32_t port = 0;
  if (!absl::SimpleAtoi(address_.substr(colon + 1), &port) || port > UINT16_MAX)
    return Invalid("address ", Quoted(address_), " does not end in a port from 0 to 65535");
  absl::string_view host =
      absl::StripPrefix(absl::string_view(address_).substr(0, colon), "dns:///");
  host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  // Either wildcard means every address, of both families.
  const bool is_any = host == "0.0.0.0" || host == "::";
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(is_any ? nullptr : std::string(host).c_str(), "0", &hints, &first))
    return failure(gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> found(first, freeaddrinfo);

  int error = 0;
  std::set<std::string> seen;
  for (addrinfo* each = first; each != nullptr; each = each->ai_next) {
    if (!seen.emplace(reinterpret_cast<char*>(each->ai_addr), each->ai_addrlen).second) continue;
    Descriptor listener(socket(each->ai_family, SOCK_STREAM | kFlags, 0));
    SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    SetOption(listener, IPPROTO_TCP, TCP_NODELAY, 1);  // Connections inherit it.
    if (each->ai_family == AF_INET6) SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    PortOf(each->ai_addr) = htons(static_cast<uint16_t>(port));
    if (bind(listener.get(), each->ai_addr, each->ai_addrlen) != 0 ||
        listen(listener.get(), INT_MAX) != 0) {
      error = errno;
      if (error == EADDRINUSE) return failure("the port is taken");
      continue;  // The machine may lack that family.
    }
    getsockname(listener.get(), each->ai_addr, &each->ai_addrlen);
    port = ntohs(PortOf(each->ai_addr));
    sockets_.push_back(std::move(listener));
  }
  if (sockets_.empty()) return failure(std::strerror(error));
  address_ = absl::StrCat(address_.substr(0, colon), ":", port);
  return absl::OkStatus();
}

absl::Status Acceptor::Start(Take take) {
  if (path_) SKUD_RETURN_IF_ERROR(ListenOnPath(*path_));
  thread_ = std::jthread(
      [this, take = std::move(take)](const std::stop_token& stop) { Run(take, stop); });
  return absl::OkStatus();
}

void Acceptor::Run(const Take& take, const std::stop_token& stop) {
  bool is_refusing = false;
  while (!stop.stop_requested()) {
    if (path_ && !is_displaced_) Restore(*path_);
    std::vector<pollfd> ready(sockets_.size());
    for (size_t i = 0; i < ready.size(); ++i)
      ready[i] = {.fd = sockets_[i].get(), .events = POLLIN};
    poll(ready.data(), ready.size(), kTickMs);
    for (const pollfd& listener : ready) {
      if (listener.revents == 0) continue;
      Descriptor connection(accept4(listener.fd, nullptr, nullptr, kFlags));
      if (!connection.valid()) {
        if (errno != EAGAIN && errno != ECONNABORTED) poll(nullptr, 0, kTickMs);
      } else if (!LeavesTooFew(connection)) {
        is_refusing = false;
        const std::lock_guard lock(mutex_);
        connections_[connection.get()] = InodeOf(connection.get());
        take(listener.fd, std::move(connection));
      } else if (!std::exchange(is_refusing, true)) {
        LogWarning("refusing connections, since too many are open; raise the limit on open files");
      }
    }
  }
}

// Cleaners of /tmp, and people, remove sockets.
void Acceptor::Restore(const std::filesystem::path& path) {
  const bool has_gone = IdOf(path) != socket_id_;
  if (has_gone) mkdir(path.parent_path().c_str(), group_ ? 0755 : 0700);
  absl::Status status = lock_.Hold();
  is_displaced_ = absl::IsAlreadyExists(status);
  if (status.ok() && has_gone) {
    status = ListenOnPath(path);
    if (status.ok()) LogWarning(path.string(), " was removed, and is made again");
  }
  if (std::exchange(last_logged_, status) != status && !status.ok()) LogWarning(status.message());
}

absl::Status Acceptor::health() const {
  if (!is_displaced_) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("another skud has taken ", address_, " over"));
}

bool Acceptor::WasUsed() {
  const std::lock_guard lock(mutex_);
  const bool was_used = !connections_.empty();
  while (!connections_.empty() &&
         InodeOf(connections_.begin()->first) != connections_.begin()->second)
    connections_.erase(connections_.begin());
  return was_used;
}

void Acceptor::Stop() {
  thread_ = {};
  if (path_ && socket_id_ && IdOf(*path_) == socket_id_) unlink(path_->c_str());
  socket_id_.reset();
  sockets_.clear();
}

}  // namespace skud
