#include "db/sqlite_store.h"

#include <set>

#include "absl/strings/str_join.h"
#include "core/base/log.h"
#include "core/base/state_folder.h"
#include "core/base/status.h"
#include "db/rows.h"
#include "db/schema.h"

namespace skud {
namespace {

constexpr int64_t kMaxRelatives = 128;  // On each side of the key, in the order of their text.

absl::Status Insert(Sqlite& sqlite, const char* table, const Columns& columns) {
  std::vector<const char*> names;
  std::vector<SqlValue> values;
  for (const auto& [name, value] : columns) {
    names.push_back(name);
    values.push_back(value);
  }
  return sqlite.Run(
      absl::StrCat("INSERT OR REPLACE INTO ", table, " (", absl::StrJoin(names, ", "), ") VALUES (",
                   absl::StrJoin(std::vector<std::string>(names.size(), "?"), ", "), ")"),
      values);
}

// The conditions of a filter, to follow WHERE.
std::pair<std::string, std::vector<SqlValue>> Conditions(const Filter& filter) {
  std::pair<std::string, std::vector<SqlValue>> conditions{"true", {}};
  for (const auto& [name, value] : ColumnsOf(filter)) {
    absl::StrAppend(&conditions.first, " AND ", name, " = ?");
    conditions.second.push_back(value);
  }
  return conditions;
}

// A row from a newer release is reported and passed over, and the rest are still of use.
template <typename T>
bool Keep(absl::StatusOr<T> read, std::vector<T>& into) {
  if (!read.ok()) {
    LogWarning("skipped a stored row: ", read.status().message());
    return false;
  }
  into.push_back(*std::move(read));
  return true;
}

absl::Status CutSearch(Sqlite& sqlite, const Key& key, const Environment& environment,
                       int64_t kept) {
  return sqlite.Run(
      "DELETE FROM searches WHERE key = ? AND kernels = ? AND compiler = ? AND position >= ?",
      {ToString(key), environment.kernels, environment.compiler, kept});
}

absl::Status InsertDecision(Sqlite& sqlite, const Decision& decision) {
  SKUD_RETURN_IF_ERROR(CutSearch(sqlite, decision.key, decision.environment, 0));
  SKUD_RETURN_IF_ERROR(Insert(sqlite, "decisions", ColumnsOf(decision)));
  SKUD_ASSIGN_OR_RETURN(const int64_t id, sqlite.Integer("SELECT last_insert_rowid()"));
  for (const auto& [name, value] : decision.variant.settings()) {
    SKUD_RETURN_IF_ERROR(
        Insert(sqlite, "parameters", {{"decision", id}, {"name", name}, {"value", value}}));
  }
  for (int64_t position = 0; position < std::ssize(decision.trials); ++position) {
    Columns columns = ColumnsOf(decision.trials[position]);
    columns.insert(columns.end(), {{"decision", id}, {"position", position}});
    SKUD_RETURN_IF_ERROR(Insert(sqlite, "trials", columns));
  }
  return absl::OkStatus();
}

absl::Status ReadTrials(Sqlite& sqlite, int64_t id, Decision& decision) {
  return sqlite.Run("SELECT * FROM trials WHERE decision = ? ORDER BY position", {id},
                    [&](const SqlRow& row) { Keep(ReadTrial(row), decision.trials); });
}

absl::Status ReadPage(Sqlite& sqlite, const Filter& filter, const PageRequest& request,
                      Page& page) {
  auto [conditions, values] = Conditions(filter);
  const std::array<std::string, 3> after = SplitPlace(request.from);
  values.insert(values.end(), {after[0], after[1], after[2], kPageRows});
  std::string last;
  std::vector<int64_t> ids;
  SKUD_RETURN_IF_ERROR(sqlite.Run(
      absl::StrCat(
          "SELECT * FROM decisions WHERE ", conditions,
          " AND (key, kernels, compiler) > (?, ?, ?) ORDER BY key, kernels, compiler LIMIT ?"),
      values, [&](const SqlRow& row) {
        last = PlaceOfRow(row);
        if (Keep(ReadDecision(row), page.decisions)) {
          ids.push_back(row.Integer("id"));
        } else {
          ++page.skipped;
        }
      }));
  for (size_t i = 0; request.with_trials && i < ids.size(); ++i)
    SKUD_RETURN_IF_ERROR(ReadTrials(sqlite, ids[i], page.decisions[i]));
  if (std::ssize(page.decisions) + page.skipped == kPageRows) page.next = last;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqliteStore>> SqliteStore::OpenForWriting(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(path, /*writable=*/true));
  // Before any change to a file that is not ours.
  SKUD_ASSIGN_OR_RETURN(const int version, VersionOf(sqlite));
  if (version > 0 && version < SchemaVersion()) {
    const std::string copy = absl::StrCat(path, ".format-", version);
    absl::Status copied = sqlite.CopyToFile(copy);
    if (absl::IsDataLoss(copied)) return copied;
    if (!copied.ok())
      return absl::ResourceExhaustedError(absl::StrCat("before migrating it: ", copied.message()));
    LogInfo("kept ", path, " as ", copy, " before migrating it");
  }
  // A log needs memory that all who open the file share, which hosts do not. Under NORMAL, a power
  // cut could take back a commit.
  SKUD_RETURN_IF_ERROR(
      sqlite.Script(absl::StrCat("PRAGMA journal_mode = ", IsOnNetwork(path) ? "DELETE" : "WAL",
                                 "; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")));
  SKUD_RETURN_IF_ERROR(Migrate(sqlite));
  return std::make_unique<SqliteStore>(std::move(sqlite), /*writable=*/true);
}

absl::StatusOr<std::unique_ptr<SqliteStore>> SqliteStore::OpenForReading(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(path, /*writable=*/false));
  SKUD_ASSIGN_OR_RETURN(const int version, VersionOf(sqlite));
  if (version < SchemaVersion()) {
    SKUD_ASSIGN_OR_RETURN(sqlite, sqlite.CopyToMemory());
    SKUD_RETURN_IF_ERROR(sqlite.Script("PRAGMA foreign_keys = ON"));
    SKUD_RETURN_IF_ERROR(Migrate(sqlite));
  }
  return std::make_unique<SqliteStore>(std::move(sqlite), /*writable=*/false);
}

SqliteStore::~SqliteStore() {
  // A reader of a WAL database must create files beside it, which a read-only folder forbids. If
  // this fails the file is still whole.
  if (writable_) sqlite_.Script("PRAGMA journal_mode = DELETE").IgnoreError();
}

absl::StatusOr<std::optional<Decision>> SqliteStore::Find(const Key& key,
                                                          const Environment& environment) {
  const std::lock_guard lock(mutex_);
  std::vector<Decision> found;
  SKUD_RETURN_IF_ERROR(sqlite_.Snapshot([&]() -> absl::Status {
    int64_t id = 0;
    SKUD_RETURN_IF_ERROR(sqlite_.Run(
        "SELECT * FROM decisions WHERE key = ? AND kernels = ? AND compiler = ?",
        {ToString(key), environment.kernels, environment.compiler}, [&](const SqlRow& row) {
          id = row.Integer("id");
          Keep(ReadDecision(row), found);
        }));
    return found.empty() ? absl::OkStatus() : ReadTrials(sqlite_, id, found[0]);
  }));
  if (found.empty()) return std::nullopt;
  return std::move(found[0]);
}

absl::StatusOr<std::vector<Decision>> SqliteStore::Relatives(const Key& key) {
  const std::lock_guard lock(mutex_);
  std::vector<Decision> found;
  const auto keep = [&](const SqlRow& row) { Keep(ReadDecision(row), found); };
  // A key is its group and then digits, which all sort before '~'.
  SKUD_RETURN_IF_ERROR(
      sqlite_.Run("SELECT * FROM decisions WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
                  {ToString(key), GroupOf(key) + "~", kMaxRelatives}, keep));
  SKUD_RETURN_IF_ERROR(
      sqlite_.Run("SELECT * FROM decisions WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT ?",
                  {GroupOf(key), ToString(key), kMaxRelatives}, keep));
  return found;
}

absl::Status SqliteStore::PutAll(std::span<const Decision> decisions) {
  const std::lock_guard lock(mutex_);
  return sqlite_.Transaction([&]() -> absl::Status {
    for (const Decision& decision : decisions)
      SKUD_RETURN_IF_ERROR(InsertDecision(sqlite_, decision));
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<Trial>> SqliteStore::Condemned(const Key& key,
                                                          const Environment& environment) {
  const std::lock_guard lock(mutex_);
  std::vector<Trial> trials;
  SKUD_RETURN_IF_ERROR(
      sqlite_.Run("SELECT * FROM condemned WHERE key_group = ? AND kernels = ? AND compiler = ?",
                  {GroupOf(key), environment.kernels, environment.compiler},
                  [&](const SqlRow& row) { Keep(ReadTrial(row), trials); }));
  return trials;
}

absl::Status SqliteStore::Condemn(const Condemnation& condemnation) {
  const Trial& trial = condemnation.trial;
  const std::lock_guard lock(mutex_);
  return sqlite_.Transaction([&] {
    return Insert(sqlite_, "condemned",
                  {{"key_group", condemnation.group},
                   {"kernels", condemnation.environment.kernels},
                   {"compiler", condemnation.environment.compiler},
                   {"problem", condemnation.problem},
                   {"variant", trial.variant},
                   {"outcome", NameOf(trial.outcome)},
                   {"error", trial.error},
                   {"detail", trial.detail}});
  });
}

absl::StatusOr<std::vector<Condemnation>> SqliteStore::Condemnations() {
  const std::lock_guard lock(mutex_);
  std::vector<Condemnation> all;
  SKUD_RETURN_IF_ERROR(sqlite_.Run("SELECT * FROM condemned", {}, [&](const SqlRow& row) {
    if (absl::StatusOr<Trial> trial = ReadTrial(row); trial.ok()) {
      all.push_back({row.Text("key_group"),
                     {row.Text("kernels"), row.Text("compiler")},
                     row.Text("problem"),
                     *std::move(trial)});
    }
  }));
  return all;
}

absl::StatusOr<Page> SqliteStore::List(const Filter& filter, const PageRequest& request) {
  Page page;
  const std::lock_guard lock(mutex_);
  SKUD_RETURN_IF_ERROR(sqlite_.Snapshot([&] { return ReadPage(sqlite_, filter, request, page); }));
  return page;
}

absl::StatusOr<int64_t> SqliteStore::Forget(const Filter& filter) {
  // The file may have been copied to memory, which would take the change.
  if (!writable_) return absl::PermissionDeniedError("it is open only to read");
  const auto conditions = Conditions(filter);
  const std::lock_guard lock(mutex_);
  int64_t count = 0;
  SKUD_RETURN_IF_ERROR(sqlite_.Transaction([&]() -> absl::Status {
    std::set<std::string> groups;
    if (filter.key) groups.insert(GroupOf(*filter.key));
    SKUD_RETURN_IF_ERROR(sqlite_.Run(
        absl::StrCat("DELETE FROM decisions WHERE ", conditions.first, " RETURNING key"),
        conditions.second, [&](const SqlRow& row) {
          groups.insert(GroupOf(row.Text("key")));
          ++count;
        }));
    if (filter.environment == AnyEnvironment()) return absl::OkStatus();
    if (filter.key || filter.op_name || conditions.second.empty()) {
      const auto searches = Conditions({.op_name = filter.op_name, .key = filter.key});
      SKUD_RETURN_IF_ERROR(
          sqlite_.Run("DELETE FROM searches WHERE " + searches.first, searches.second));
    }
    if (conditions.second.empty()) return sqlite_.Run("DELETE FROM condemned");
    for (const std::string& group : groups)
      SKUD_RETURN_IF_ERROR(sqlite_.Run("DELETE FROM condemned WHERE key_group = ?", {group}));
    return absl::OkStatus();
  }));
  return count;
}

absl::StatusOr<int64_t> SqliteStore::Count() {
  const std::lock_guard lock(mutex_);
  return sqlite_.Integer("SELECT count(*) FROM decisions");
}

absl::StatusOr<OpenSearch> SqliteStore::FindSearch(const Key& key, const Environment& environment) {
  const std::lock_guard lock(mutex_);
  OpenSearch search{key, environment};
  SKUD_RETURN_IF_ERROR(sqlite_.Run(
      "SELECT * FROM searches WHERE key = ? AND kernels = ? AND compiler = ? ORDER BY position",
      {ToString(key), environment.kernels, environment.compiler}, [&](const SqlRow& row) {
        search.problem = row.Text("problem");
        Keep(ReadTrial(row), search.trials);
      }));
  return search;
}

absl::Status SqliteStore::PutSearch(const OpenSearch& search, size_t kept) {
  const std::lock_guard lock(mutex_);
  return sqlite_.Transaction([&]() -> absl::Status {
    auto position = static_cast<int64_t>(kept);
    SKUD_RETURN_IF_ERROR(CutSearch(sqlite_, search.key, search.environment, position));
    for (; position < std::ssize(search.trials); ++position) {
      Columns columns = ColumnsOf(search.trials[position]);
      columns.insert(columns.end(), {{"key", ToString(search.key)},
                                     {"kernels", search.environment.kernels},
                                     {"compiler", search.environment.compiler},
                                     {"position", position},
                                     {"op_name", search.key.op_name},
                                     {"problem", search.problem}});
      SKUD_RETURN_IF_ERROR(Insert(sqlite_, "searches", columns));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::map<std::string, SourceFiles>> SqliteStore::Definitions() {
  const std::lock_guard lock(mutex_);
  std::map<std::string, SourceFiles> all;
  SKUD_RETURN_IF_ERROR(
      sqlite_.Run("SELECT * FROM definitions ORDER BY name, position", {}, [&](const SqlRow& row) {
        all[row.Text("name")].push_back({row.Text("path"), row.Text("text")});
      }));
  return all;
}

absl::Status SqliteStore::PutDefinition(const std::string& name, const SourceFiles& files) {
  if (!writable_) return absl::PermissionDeniedError("it is open only to read");
  const std::string sha256 = Sha256Of(files);
  const std::lock_guard lock(mutex_);
  return sqlite_.Transaction([&]() -> absl::Status {
    SKUD_RETURN_IF_ERROR(sqlite_.Run("DELETE FROM definitions WHERE name = ?", {name}));
    SKUD_RETURN_IF_ERROR(
        sqlite_.Run("DELETE FROM searches WHERE op_name = ? AND kernels != ?", {name, sha256}));
    for (int64_t position = 0; position < std::ssize(files); ++position) {
      SKUD_RETURN_IF_ERROR(Insert(sqlite_, "definitions",
                                  {{"name", name},
                                   {"sha256", sha256},
                                   {"position", position},
                                   {"path", files[position].path},
                                   {"text", files[position].text}}));
    }
    return absl::OkStatus();
  });
}

}  // namespace skud
