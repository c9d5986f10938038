#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include "core/base/file_lock.h"
#include "db/sqlite_store.h"

namespace skud {

// The daemon's hold on its database: the lock, a connection that writes, and another that reads and
// so never waits for a write. Read is thread-safe. The rest are for one thread at a time.
class StoreFile {
 public:
  explicit StoreFile(const std::filesystem::path& path) : path_(path), lock_(path) {}

  const std::filesystem::path& path() const { return path_; }

  // Opens it to write; or, if that fails, says why and opens it to read if it can. AlreadyExists if
  // another daemon has it; otherwise the errors of SqliteStore.
  absl::Status Open();
  void Close();

  // Null unless it is open to write.
  Store* writer() const { return writer_.get(); }
  bool is_locked() const { return lock_.is_held(); }

  // Calls use(store). NotFound if it is not open.
  template <typename Use>
  auto Read(Use use) {
    const std::shared_lock lock(mutex_);
    Store* const store = reader_ != nullptr ? reader_.get() : writer_.get();
    return store != nullptr ? use(*store) : absl::NotFoundError("there is no file");
  }

  // Whether what is written would be lost, since someone has removed or replaced one of its files.
  bool HasGone();

  // Closes it, and gives its files a new name, which it returns.
  absl::StatusOr<std::string> SetAside();

 private:
  std::array<std::optional<FileId>, 2> Ids() const;

  const std::filesystem::path path_;
  FileLock lock_;
  std::array<std::optional<FileId>, 2> ids_;

  std::shared_mutex mutex_;  // Held alone to change the connections.
  std::unique_ptr<SqliteStore> writer_;
  std::unique_ptr<SqliteStore> reader_;  // It must close first.
};

}  // namespace skud
