#include "db/store_file.h"

#include <mutex>

#include "absl/time/clock.h"
#include "core/base/status.h"

namespace skud {

absl::Status StoreFile::Open() {
  std::error_code reported_by_the_lock;
  std::filesystem::create_directories(path_.parent_path(), reported_by_the_lock);
  const absl::Status locked = lock_.Hold();
  auto writer = locked.ok() ? SqliteStore::OpenForWriting(path_) : locked;
  absl::Status status = writer.status();
  if (!status.ok() && reader_ != nullptr) return status;
  std::unique_ptr<SqliteStore> reader = SqliteStore::OpenForReading(path_).value_or(nullptr);
  ids_ = Ids();
  const std::unique_lock lock(mutex_);
  writer_ = std::move(writer).value_or(nullptr);
  reader_ = std::move(reader);
  return status;
}

void StoreFile::Close() {
  const std::unique_lock lock(mutex_);
  reader_.reset();
  writer_.reset();
}

std::array<std::optional<FileId>, 2> StoreFile::Ids() const {
  return {IdOf(path_), IdOf(path_.string() + "-wal")};
}

bool StoreFile::HasGone() {
  return writer_ != nullptr && (Ids() != ids_ || absl::IsAlreadyExists(lock_.Hold()));
}

absl::StatusOr<std::string> StoreFile::SetAside() {
  Close();
  if (!is_locked()) return absl::PermissionDeniedError("its folder is read-only");
  std::string aside =
      absl::StrCat(path_.string(),
                   absl::FormatTime(".corrupt-%Y%m%dT%H%M%E3S", absl::Now(), absl::UTCTimeZone()));
  std::error_code error;
  std::filesystem::rename(path_, aside, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot rename it");
  for (const char* suffix : {"-wal", "-shm", "-journal"})
    std::filesystem::rename(path_.string() + suffix, aside + suffix, error);  // It may be absent.
  return aside;
}

}  // namespace skud
