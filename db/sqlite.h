#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "db/row.h"

struct sqlite3;
struct sqlite3_stmt;

namespace skud {

// The present row of a query.
class SqlRow final : public Row {
 public:
  explicit SqlRow(sqlite3_stmt* statement);

  int64_t First() const;
  int64_t Integer(absl::string_view column) const override;
  double Real(absl::string_view column) const override;
  std::string Text(absl::string_view column) const override;

 private:
  int IndexOf(absl::string_view column) const;

  sqlite3_stmt* statement_;
  std::vector<std::string> names_;
};

// One connection. Values only ever reach SQL as bound parameters. Not thread-safe.
//
// Errors: DataLoss for a corrupt file, PermissionDenied for one that cannot be opened or written,
// ResourceExhausted for a full disk.
class Sqlite {
 public:
  static absl::StatusOr<Sqlite> Open(const std::string& path, bool writable);

  absl::StatusOr<Sqlite> CopyToMemory();

  // The copy appears under its name whole, or not at all.
  absl::Status CopyToFile(const std::string& path);

  // Several statements, with no parameters.
  absl::Status Script(const std::string& sql);

  absl::Status Run(const std::string& sql, const std::vector<SqlValue>& parameters = {},
                   const std::function<void(const SqlRow&)>& on_row = {});

  // The first column of the last row.
  absl::StatusOr<int64_t> Integer(const std::string& sql,
                                  const std::vector<SqlValue>& parameters = {});

  // Takes the write lock at once. Rolls back unless `body` and the commit both succeed.
  absl::Status Transaction(const std::function<absl::Status()>& body);

  // For reads that must all see one state of the file.
  absl::Status Snapshot(const std::function<absl::Status()>& body);

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  absl::StatusOr<Sqlite> CopyTo(const std::string& path);
  absl::Status Check(int result) const;
  absl::Status Between(const char* begin, const std::function<absl::Status()>& body);

  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace skud
