#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "core/plan/store.h"
#include "db/sqlite.h"

namespace skud {

// A store in one SQLite file. Errors are those of Sqlite and of VersionOf.
class SqliteStore final : public Store {
 public:
  // Creates or migrates the file. The caller must be its only writer.
  static absl::StatusOr<std::unique_ptr<SqliteStore>> OpenForWriting(const std::string& path);

  // Changes nothing. A file that was closed cleanly may lie in a read-only folder. One of an older
  // format is copied to memory and migrated there.
  static absl::StatusOr<std::unique_ptr<SqliteStore>> OpenForReading(const std::string& path);

  static absl::StatusOr<std::unique_ptr<SqliteStore>> OpenInMemory() {
    return OpenForWriting(":memory:");
  }

  SqliteStore(Sqlite sqlite, bool writable) : sqlite_(std::move(sqlite)), writable_(writable) {}
  ~SqliteStore() override;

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
  absl::Status PutDefinition(const std::string& name, const SourceFiles& files) override;

 private:
  std::mutex mutex_;
  Sqlite sqlite_;
  const bool writable_;
};

}  // namespace skud
