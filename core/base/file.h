#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace skud {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// A new folder in $TMPDIR or else in /tmp, which is removed with all that it holds.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Create(absl::string_view prefix);

  TemporaryFolder() = default;
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TemporaryFolder& operator=(TemporaryFolder&& other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Tells a file from another that has taken its name, for as long as the first is held open.
using FileId = std::pair<uint64_t, uint64_t>;
std::optional<FileId> IdOf(const std::filesystem::path& path);

// Reads a file or pipe whole. InvalidArgument if it is longer than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes);

// A file that appears under its name whole, or not at all.
class PendingFile {
 public:
  // Writes the pieces to a temporary file beside `path`, with the mode of any file that is there.
  static absl::StatusOr<PendingFile> Write(const std::filesystem::path& path,
                                           std::initializer_list<absl::string_view> pieces);

  PendingFile(PendingFile&& other) noexcept
      : temporary_(std::exchange(other.temporary_, {})), path_(std::move(other.path_)) {}
  PendingFile& operator=(PendingFile&&) = delete;
  ~PendingFile();  // Removes it, unless it was committed.

  const std::filesystem::path& temporary() const { return temporary_; }
  absl::Status Commit();

 private:
  PendingFile(std::filesystem::path temporary, std::filesystem::path path)
      : temporary_(std::move(temporary)), path_(std::move(path)) {}

  std::filesystem::path temporary_;
  std::filesystem::path path_;
};

// Writes and commits a PendingFile.
absl::Status WriteFile(const std::filesystem::path& path,
                       std::initializer_list<absl::string_view> pieces);

}  // namespace skud
