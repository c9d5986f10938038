#include "client/trust.h"

#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "core/base/address.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

absl::StatusOr<uid_t> FindUser(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::string room(64 << 10, 0);
  getpwnam_r(name.c_str(), &entry, room.data(), room.size(), &found);
  if (found != nullptr) return found->pw_uid;
  if (uid_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  return absl::PermissionDeniedError(absl::StrCat("there is no user ", Quoted(name), " to trust"));
}

}  // namespace

absl::StatusOr<Descriptor> ConnectTo(const std::string& address) {
  Descriptor connected(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un place{.sun_family = AF_UNIX};
  SocketPath(address).value_or("").native().copy(place.sun_path, sizeof(place.sun_path) - 1);
  if (connect(connected.get(), reinterpret_cast<sockaddr*>(&place), sizeof(place)) == 0)
    return connected;
  return absl::UnavailableError(
      absl::StrCat("no daemon answers at ", address, " (", std::strerror(errno), ")"));
}

absl::StatusOr<Descriptor> ConnectIfTrusted(const std::string& address, std::string trusted_user) {
  constexpr char kWhy[] = "a plan for the CPU is native code, which is taken only ";
  if (!SocketPath(address)) {
    return absl::PermissionDeniedError(
        absl::StrCat(kWhy, "over a Unix socket, and not from ", address, "; use Execute"));
  }
  SKUD_ASSIGN_OR_RETURN(Descriptor connected, ConnectTo(address));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(connected.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return absl::ErrnoToStatus(errno, "cannot tell who runs the daemon");
  if (peer.uid == 0 || peer.uid == geteuid()) return connected;
  if (trusted_user.empty())
    trusted_user = std::string(absl::NullSafeStringView(std::getenv("SKUD_TRUSTED_USER")));
  if (!trusted_user.empty()) {
    SKUD_ASSIGN_OR_RETURN(const uid_t trusted, FindUser(trusted_user));
    if (peer.uid == trusted) return connected;
  }
  return absl::PermissionDeniedError(
      absl::StrCat(kWhy, "from a trusted daemon, and the one at ", address, " is run by user ",
                   peer.uid, "; if you trust that user, set SKUD_TRUSTED_USER=", peer.uid));
}

}  // namespace skud
