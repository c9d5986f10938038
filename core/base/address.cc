#include "core/base/address.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/state_folder.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;

// Not under $XDG_RUNTIME_DIR or $TMPDIR: a login shell and a batch job would disagree on those.
absl::StatusOr<std::string> DefaultAddress() {
  const std::string folder = absl::StrCat("/tmp/skud-", geteuid());
  struct stat facts{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || lstat(folder.c_str(), &facts) != 0) {
    return absl::ErrnoToStatus(errno, folder);
  }
  // Clients run the binaries that the daemon sends, so no one else may stand in for it.
  if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() || (facts.st_mode & 022) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat(folder, " is not a folder of yours alone; remove it, or set SKUD_ADDRESS"));
  }
  if (const char* plans = std::getenv("SKUD_PLANS"); plans != nullptr && *plans != '\0') {
    // Each state of a saved file has a daemon of its own.
    if (stat(plans, &facts) != 0)
      return Invalid("SKUD_PLANS names ", Quoted(plans), ": ", std::strerror(errno));
    const std::string state = absl::StrCat(facts.st_dev, " ", facts.st_ino, " ", facts.st_size, " ",
                                           facts.st_ctim.tv_sec, " ", facts.st_ctim.tv_nsec);
    return absl::StrCat("unix:", folder, "/plans-", Digest(state).substr(0, 12), ".sock");
  }
  if (!IsStateFolderMoved()) return absl::StrCat("unix:", folder, "/skud.sock");
  return absl::StrCat("unix:", folder, "/skud-", Digest(StateFolder().native()).substr(0, 12),
                      ".sock");
}

}  // namespace

absl::StatusOr<std::string> ResolveAddress(absl::string_view stated) {
  if (stated.empty()) stated = absl::NullSafeStringView(std::getenv("SKUD_ADDRESS"));
  if (stated.empty()) return DefaultAddress();
  const std::optional<std::filesystem::path> path = SocketPath(stated);
  if (path ? path->empty() : !absl::StrContains(stated, ':')) {
    return Invalid("address ", Quoted(stated), " is neither unix:PATH nor HOST:PORT");
  }
  if (path && path->native().size() > kMaxSocketPathBytes) {
    return Invalid("socket path ", Quoted(path->string()), " is over the limit of ",
                   kMaxSocketPathBytes, " bytes");
  }
  return std::string(stated);
}

std::optional<std::filesystem::path> SocketPath(absl::string_view address) {
  if (!absl::ConsumePrefix(&address, "unix:")) return std::nullopt;
  absl::ConsumePrefix(&address, "//");
  return std::string(address);
}

}  // namespace skud
