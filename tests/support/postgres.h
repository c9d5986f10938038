#pragma once

#include <memory>
#include <string>

#include "tests/support/process.h"

namespace skud::test {

// PostgreSQL and PgBouncer refuse to run as root. So a command is run as nobody, who is given the
// folder.
Words Unprivileged(Words command, const TempFolder& folder);

// A real PostgreSQL, in a folder of its own and on a Unix socket there. It trusts every role.
class PostgresServer {
 public:
  // With `primary`, it is a streaming replica of that.
  explicit PostgresServer(const PostgresServer* primary = nullptr);
  PostgresServer(const PostgresServer&) = delete;
  PostgresServer& operator=(const PostgresServer&) = delete;
  ~PostgresServer();

  // Returns when it takes connections.
  void Start();

  // To the server and all its backends. After SIGKILL it can be started again.
  void Signal(int signal);

  // Its password is "hunter2", which the server does not ask for.
  std::string Url(const std::string& role = "postgres",
                  const std::string& database = "postgres") const;
  std::string host() const { return folder_.path(); }

  // Runs a shell script in `folder`, with PostgreSQL's programs on the path and aimed at this
  // server.
  Exit Shell(const std::string& script, const TempFolder& folder) const;

  // What psql prints, with no headings or last newline. Throws if it fails.
  std::string Sql(const std::string& sql) const;
  Words Psql(const std::string& sql) const;

 private:
  TempFolder folder_;
  std::unique_ptr<Process> process_;
};

}  // namespace skud::test
