#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/base/lru_cache.h"
#include "core/plan/plan.h"
#include "runtime/device.h"

namespace skud {

// Compiled kernels by name: the recent ones in memory, and all of them in a folder that
// several processes may share. A file that cannot be written or is damaged is only a miss.
// Thread-safe.
class BinaryCache {
 public:
  static constexpr size_t kMaxMemoryBytes = 64 << 20;

  // An empty path keeps binaries in memory only.
  explicit BinaryCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }

  // Null on a miss.
  std::shared_ptr<const std::string> Find(const std::string& binary);

  // All that the program needs, if all are here.
  std::optional<Binaries> FindAll(const Program& program);

  void Remember(const std::string& binary, std::shared_ptr<const std::string> image);
  void RememberAndSave(const std::string& binary, std::shared_ptr<const std::string> image);

  // Deletes the files that were read or written longest ago, until the rest fit.
  void Prune(int64_t max_folder_bytes) const;

  // Tells of the damaged files that this process has met, if any.
  std::optional<std::string> warning() const;

 private:
  const std::filesystem::path folder_;
  mutable std::mutex mutex_;
  std::optional<std::string> warning_;
  LruCache<std::shared_ptr<const std::string>> recent_{kMaxMemoryBytes};
};

}  // namespace skud
