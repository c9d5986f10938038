#include "db/sqlite.h"

#include <algorithm>

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "core/base/file.h"
#include "core/base/status.h"

namespace skud {
namespace {

// Another connection, such as a person's sqlite3, may hold a lock for a moment.
constexpr int kBusyTimeoutMs = 2000;

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* flag = std::get_if<bool>(&value))
    return sqlite3_bind_int(statement, index, *flag ? 1 : 0);
  if (const auto* integer = std::get_if<int64_t>(&value))
    return sqlite3_bind_int64(statement, index, *integer);
  if (const auto* real = std::get_if<double>(&value))
    return sqlite3_bind_double(statement, index, *real);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  return sqlite3_bind_null(statement, index);
}

}  // namespace

SqlRow::SqlRow(sqlite3_stmt* statement) : statement_(statement) {
  for (int i = 0; i < sqlite3_column_count(statement); ++i)
    names_.emplace_back(sqlite3_column_name(statement, i));
}

// SQLite reads a column past the last as NULL.
int SqlRow::IndexOf(absl::string_view column) const {
  return static_cast<int>(std::find(names_.begin(), names_.end(), column) - names_.begin());
}

int64_t SqlRow::First() const { return sqlite3_column_int64(statement_, 0); }

int64_t SqlRow::Integer(absl::string_view column) const {
  return sqlite3_column_int64(statement_, IndexOf(column));
}

double SqlRow::Real(absl::string_view column) const {
  return sqlite3_column_double(statement_, IndexOf(column));
}

std::string SqlRow::Text(absl::string_view column) const {
  const unsigned char* text = sqlite3_column_text(statement_, IndexOf(column));
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

void Sqlite::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Sqlite::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Sqlite> Sqlite::Open(const std::string& path, bool writable) {
  sqlite3* connection = nullptr;
  const int flags = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  const int result = sqlite3_open_v2(path.c_str(), &connection, flags, nullptr);
  Sqlite sqlite;
  sqlite.connection_.reset(connection);
  SKUD_RETURN_IF_ERROR(sqlite.Check(result));
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  // A large transaction would otherwise need a temporary folder, which a service may not have.
  SKUD_RETURN_IF_ERROR(sqlite.Script("PRAGMA temp_store = MEMORY"));
  return sqlite;
}

absl::StatusOr<Sqlite> Sqlite::CopyToMemory() { return CopyTo(":memory:"); }

absl::Status Sqlite::CopyToFile(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(PendingFile file, PendingFile::Write(path, {}));
  {
    SKUD_ASSIGN_OR_RETURN(Sqlite copy, CopyTo(file.temporary()));
    SKUD_RETURN_IF_ERROR(copy.Script("PRAGMA journal_mode = DELETE"));
  }
  return file.Commit();
}

absl::StatusOr<Sqlite> Sqlite::CopyTo(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(Sqlite copy, Open(path, /*writable=*/true));
  sqlite3_backup* const backup =
      sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
  if (backup == nullptr) return copy.Check(sqlite3_errcode(copy.connection_.get()));
  const int result = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  SKUD_RETURN_IF_ERROR(copy.Check(result));
  return copy;
}

absl::Status Sqlite::Check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
  const char* message = sqlite3_errmsg(connection_.get());
  switch (result) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message);
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
    case SQLITE_PERM:
      return absl::PermissionDeniedError(message);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status Sqlite::Script(const std::string& sql) {
  return Check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Sqlite::Run(const std::string& sql, const std::vector<SqlValue>& parameters,
                         const std::function<void(const SqlRow&)>& on_row) {
  auto& cached = statements_[sql];
  if (cached == nullptr) {
    sqlite3_stmt* prepared = nullptr;
    SKUD_RETURN_IF_ERROR(
        Check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr)));
    cached.reset(prepared);
  }
  sqlite3_stmt* const statement = cached.get();
  const absl::Cleanup reset = [&] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  for (int i = 0; i < std::ssize(parameters); ++i)
    SKUD_RETURN_IF_ERROR(Check(Bind(statement, i + 1, parameters[i])));
  int result = sqlite3_step(statement);
  if (result != SQLITE_ROW) return Check(result);
  for (const SqlRow row(statement); result == SQLITE_ROW; result = sqlite3_step(statement)) {
    if (on_row) on_row(row);
  }
  return Check(result);
}

absl::StatusOr<int64_t> Sqlite::Integer(const std::string& sql,
                                        const std::vector<SqlValue>& parameters) {
  int64_t value = 0;
  SKUD_RETURN_IF_ERROR(Run(sql, parameters, [&](const SqlRow& row) { value = row.First(); }));
  return value;
}

absl::Status Sqlite::Transaction(const std::function<absl::Status()>& body) {
  return Between("BEGIN IMMEDIATE", body);
}

absl::Status Sqlite::Snapshot(const std::function<absl::Status()>& body) {
  return Between("BEGIN", body);
}

absl::Status Sqlite::Between(const char* begin, const std::function<absl::Status()>& body) {
  SKUD_RETURN_IF_ERROR(Run(begin));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // Some errors have rolled back already, and then this fails harmlessly.
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace skud
