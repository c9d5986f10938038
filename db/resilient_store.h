#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/file.h"
#include "db/sqlite_store.h"

namespace skud {

// The daemon's store: a file, of which it is the only writer, and memory for whatever the file will
// not take. A full or read-only disk, or a file from a newer release, costs durability and not
// service. A corrupt file is set aside, never deleted. Each of those leaves a warning.
class ResilientStore final : public Store {
 public:
  // Fails only if another daemon has the file, or it is another program's database. An empty path
  // means memory alone.
  static absl::StatusOr<std::unique_ptr<ResilientStore>> Open(const std::filesystem::path& path);

  ResilientStore(std::filesystem::path path, std::unique_ptr<SqliteStore> memory)
      : path_(std::move(path)), memory_(std::move(memory)) {}

  absl::StatusOr<std::optional<Decision>> Find(const Key& key,
                                               const Environment& environment) override;
  absl::StatusOr<std::vector<Decision>> Relatives(const Key& key) override;
  absl::Status PutAll(std::span<const Decision> decisions) override;
  absl::StatusOr<std::vector<Trial>> Condemned(const Key& key,
                                               const Environment& environment) override;
  absl::Status Condemn(const Key& key, const Environment& environment, const Trial& trial) override;
  absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request) override;
  absl::StatusOr<int64_t> Forget(const Filter& filter) override;
  absl::StatusOr<int64_t> Count() override;

  // Calls `change` on the stored decision, if it still has the winner of `like`, and stores the
  // result. No other write comes between.
  absl::Status Amend(const Decision& like, const std::function<void(Decision&)>& change);

  // It grows after each write, so what was read under one value is current for as long as that
  // lasts.
  uint64_t generation() const { return generation_; }

  std::vector<std::string> warnings() const;

 private:
  absl::Status OpenFile();
  void SetAside(const absl::Status& cause);
  void Warn(const std::string& warning);

  // Calls `use` with the file, and deals with its failure. NotFound if there is no file.
  template <typename Use>
  auto OnFile(Use use);

  const std::filesystem::path path_;
  Descriptor lock_;
  std::atomic<uint64_t> generation_ = 0;

  std::recursive_mutex writing_;  // Held through each change to decisions.
  mutable std::mutex mutex_;
  std::unique_ptr<SqliteStore> file_;
  std::set<std::string> warnings_;
  const std::unique_ptr<SqliteStore> memory_;  // What it holds is newer than the file's.
};

}  // namespace skud
