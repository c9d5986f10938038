#pragma once

#include <filesystem>
#include <optional>

#include "absl/status/status.h"
#include "core/base/file.h"

namespace skud {

// The sole right to a socket or a database, by a lock on RESOURCE.lock. It ends with this object,
// or with the process.
class FileLock {
 public:
  explicit FileLock(std::filesystem::path resource) : resource_(std::move(resource)) {}

  // Takes it, unless it is held and no one has removed its file. AlreadyExists if another process
  // has it.
  absl::Status Hold();

  bool is_held() const { return file_.valid(); }

 private:
  std::filesystem::path resource_;
  Descriptor file_;
  std::optional<FileId> id_;
};

}  // namespace skud
