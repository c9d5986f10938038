#include "core/base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace skud {

absl::Status FileLock::Hold() {
  const std::string path = resource_.string() + ".lock";
  if (is_held() && IdOf(path) == id_) return absl::OkStatus();
  file_ = Descriptor();
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, path);
    return absl::AlreadyExistsError(absl::StrCat("another skud is using ", resource_.string()));
  }
  file_ = std::move(file);
  id_ = IdOf(path);
  return absl::OkStatus();
}

}  // namespace skud
