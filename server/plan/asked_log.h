#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/lru_cache.h"
#include "core/problem/workload.h"

namespace skud {

// A problem for each of the keys that a node was asked for most recently, as many as fit in a
// workload file. It outlives a restart in a file, if that can be written. Thread-safe.
class AskedLog {
 public:
  // An empty path keeps it in memory only.
  explicit AskedLog(std::filesystem::path path);

  // The first problem of a key stands for it.
  void Note(std::string key, std::string problem);

  // Sorted, with no repeats.
  std::vector<std::string> Problems() const;

  // Writes the file, if there are new keys.
  void Save();

 private:
  const std::filesystem::path path_;
  mutable std::mutex mutex_;
  LruCache<std::string> problems_{kMaxWorkloadBytes};  // By key, weighed as lines of the file.
  bool has_news_ = false;
};

}  // namespace skud
