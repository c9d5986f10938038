#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "db/store_file.h"

namespace skud {

// The daemon's store: a file, of which it is the only writer, and memory for whatever the file will
// not take, until it will. A full or read-only disk, or a file from a newer release, costs
// durability and not service. A corrupt file is set aside, never deleted, and one that is removed
// is written again. Each of those leaves a warning. No read waits for a write.
class ResilientStore final : public Store {
 public:
  // Fails only if another daemon has the file, or it is another program's database. An empty path
  // means memory alone.
  static absl::StatusOr<std::unique_ptr<ResilientStore>> Open(const std::filesystem::path& path);

  ResilientStore(const std::filesystem::path& path, std::unique_ptr<SqliteStore> memory)
      : file_(path), memory_(std::move(memory)) {}

  absl::StatusOr<std::optional<Decision>> Find(const Key& key,
                                               const Environment& environment) override;
  absl::StatusOr<std::vector<Decision>> Relatives(const Key& key) override;
  absl::Status PutAll(std::span<const Decision> decisions) override;
  absl::StatusOr<std::vector<Trial>> Condemned(const Key& key,
                                               const Environment& environment) override;
  absl::Status Condemn(const Condemnation& condemnation) override;
  absl::StatusOr<std::vector<Condemnation>> Condemnations() override;
  absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request) override;
  absl::StatusOr<int64_t> Forget(const Filter& filter) override;
  absl::StatusOr<int64_t> Count() override;
  absl::StatusOr<OpenSearch> FindSearch(const Key& key, const Environment& environment) override;
  absl::Status PutSearch(const OpenSearch& search, size_t kept) override;
  absl::StatusOr<std::map<std::string, SourceFiles>> Definitions() override;

  // As PutDurably. A removal that the file does not take is an error.
  absl::Status PutDefinition(const std::string& name, const SourceFiles& files) override;

  // For a person's change. If the file is open to write and does not take it, that is an error, and
  // nothing changes. If it is not, memory takes it, and durability() says so.
  absl::Status PutDurably(std::span<const Decision> decisions);

  // Why a restart would lose something, if it would.
  absl::Status durability() const;

  // Calls `change` on the stored decision, if it still has the winner of `like`, and stores the
  // result. No other write comes between.
  absl::Status Amend(const Decision& like, const std::function<void(Decision&)>& change);

  // No other thread writes until `work` returns.
  template <typename Work>
  auto Exclusively(Work work) {
    const std::lock_guard lock(writing_);
    return work();
  }

  // Taken before reading about a key, it stays current until a write may have changed the key's
  // decisions or pins, for any device, or anything that is condemned.
  struct Stamp {
    size_t slot;
    uint64_t writes;
  };
  Stamp StampOf(const Key& key) const;
  bool IsCurrent(Stamp stamp) const { return stamp.writes == WritesTo(stamp.slot); }

  // Brings the file up to date with memory, if that can now be done.
  void DoUpkeep();

  // Leaves the file whole and by itself. What is written afterwards is kept in memory.
  void Close();

  std::vector<std::string> warnings() const;

 private:
  using Write = std::function<absl::Status(Store&)>;

  uint64_t WritesTo(size_t slot) const { return writes_to_all_ + writes_[slot]; }
  void NoteWrites(std::span<const Decision> decisions);

  absl::Status OpenFile();
  void SetAside(const absl::Status& cause);
  void RescueIfGone();
  absl::Status Flush();
  absl::Status WriteFile(const Write& write);
  absl::Status WriteAnywhere(const Write& write);
  void SetDurability(const absl::Status& status);
  void Remark(const std::string& warning);

  // Calls `use` with the file, and deals with its failure. NotFound if there is no file.
  template <typename Use>
  auto ReadFile(Use use);

  std::atomic<uint64_t> writes_to_all_ = 0;
  std::array<std::atomic<uint64_t>, 4096> writes_{};

  std::recursive_mutex writing_;  // Held through each change to the next four.
  StoreFile file_;
  const std::unique_ptr<SqliteStore> memory_;  // What it holds is newer than the file's.
  bool has_unsaved_ = false;
  bool may_open_ = false;  // Whether trying again could help.

  mutable std::mutex mutex_;
  absl::Status durability_;
  std::set<std::string> remarks_;
};

}  // namespace skud
