#pragma once

#include <filesystem>
#include <optional>

#include "core/base/file.h"

namespace skud {

// Notices when an upgrade takes this program's files from under it.
class Installation {
 public:
  Installation();

  // Where the program was when it started.
  const std::filesystem::path& program() const { return program_; }

  // Whether that is no longer the file that is running.
  bool HasChanged() const { return IdOf(program_) != running_; }

  // Whether another has been there since the last call, and this one can start no more workers,
  // since its libraries have gone too. Call it every second or so.
  bool IsSuperseded();

 private:
  std::filesystem::path program_;
  std::optional<FileId> running_;
  std::optional<FileId> seen_;
  std::optional<FileId> harmless_;
};

}  // namespace skud
