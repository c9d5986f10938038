#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

struct pg_conn;

namespace skud {

// Where a URL or libpq connection string leads, as "user@host:port/database", with no secret.
// InvalidArgument, which does not repeat it, if it is malformed.
absl::StatusOr<std::string> DescribePostgresUrl(const std::string& url);

// One connection. Each statement is its own transaction and leaves no state in the session, so a
// pooler in transaction mode may stand between. Whatever the server's defaults, it reads what is
// committed, and its commit waits for no standby. Values only ever reach SQL as parameters. Not
// thread-safe.
//
// Errors: Unavailable or DeadlineExceeded, after which it is of no more use; PermissionDenied for a
// role or server that is read-only; NotFound for a missing table; Aborted for a deadlock; or else
// Internal.
class Postgres {
 public:
  // `timeout` bounds each statement, at both ends. Connecting may take five seconds a host, unless
  // the URL sets connect_timeout.
  static absl::StatusOr<Postgres> Connect(const std::string& url, absl::Duration timeout);

  // Later statements look for tables in this schema, which is quoted if it must be.
  void UseSchema(std::string schema) { schema_ = std::move(schema); }

  // The first column of each row.
  absl::StatusOr<std::vector<std::string>> Run(const std::string& sql,
                                               const std::vector<std::string>& parameters = {});

 private:
  struct Close {
    void operator()(pg_conn* connection) const;
  };

  absl::Status Send(const std::string& sql, const std::vector<std::string>& parameters);
  absl::Status AwaitResult(absl::Time deadline);
  absl::StatusOr<std::vector<std::string>> Collect(absl::Time deadline);
  absl::Status Lost() const;

  std::unique_ptr<pg_conn, Close> connection_;
  absl::Duration timeout_;
  std::string schema_;
};

}  // namespace skud
