#include "core/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace skud {

absl::StatusOr<Descriptor> LockExclusively(const std::filesystem::path& resource) {
  const std::string path = resource.string() + ".lock";
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, path);
  return absl::AlreadyExistsError(absl::StrCat("another skud is using ", resource.string()));
}

}  // namespace skud
