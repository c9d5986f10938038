#include "core/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create(absl::string_view prefix) {
  std::error_code is_gone;
  for (const auto& parent :
       {std::filesystem::temp_directory_path(is_gone), std::filesystem::path("/tmp")}) {
    std::string name = parent / absl::StrCat(prefix, "-XXXXXX");
    if (parent.empty() || mkdtemp(name.data()) == nullptr) continue;
    TemporaryFolder folder;
    folder.path_ = name;
    return folder;
  }
  return absl::ErrnoToStatus(errno, "cannot make a temporary folder");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code left_behind;
  if (!path_.empty()) std::filesystem::remove_all(path_, left_behind);
}

std::optional<FileId> IdOf(const std::filesystem::path& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return std::nullopt;
  return FileId(facts.st_dev, facts.st_ino);
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return absl::ErrnoToStatus(errno, path.string());
  struct stat facts{};
  fstat(file.get(), &facts);  // A pipe has no size.
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (facts.st_size <= max_bytes && std::cmp_less_equal(bytes.size(), max_bytes)) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count < 0) return absl::ErrnoToStatus(errno, path.string());
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
  }
  return Invalid(path.string(), " is over the limit of ", FormatBytes(max_bytes));
}

absl::StatusOr<PendingFile> PendingFile::Write(const std::filesystem::path& path,
                                               std::initializer_list<absl::string_view> pieces) {
  static std::atomic<uint64_t> serial = 0;
  PendingFile file(absl::StrCat(path.string(), ".", getpid(), "-", serial++, ".tmp"), path);
  const auto failure = [&] { return absl::ErrnoToStatus(errno, "cannot write " + path.string()); };
  struct stat old{};
  const bool replaces = stat(path.c_str(), &old) == 0;
  Descriptor written(open(file.temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                          replaces ? 0600 : 0666));
  if (!written.valid()) return failure();
  if (replaces) {
    // Only root may give a file away, and only a member to a group.
    if (fchown(written.get(), old.st_uid, old.st_gid) != 0 &&
        fchown(written.get(), -1, old.st_gid) != 0)
      old.st_mode &= ~S_IRWXG;
    fchmod(written.get(), old.st_mode & ACCESSPERMS);  // Some filesystems have no modes.
  }
  for (absl::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t count = write(written.get(), piece.data(), piece.size());
      if (count < 0) return failure();
      piece.remove_prefix(count);
    }
  }
  if (close(written.release()) != 0) return failure();
  return file;
}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status PendingFile::Commit() {
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path_.string()));
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::filesystem::path& path,
                       std::initializer_list<absl::string_view> pieces) {
  SKUD_ASSIGN_OR_RETURN(PendingFile file, PendingFile::Write(path, pieces));
  return file.Commit();
}

}  // namespace skud
