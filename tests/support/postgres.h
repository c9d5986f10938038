#pragma once

#include <memory>
#include <string>

#include "tests/support/process.h"

namespace skud::test {

// A real PostgreSQL, in a folder of its own and on a Unix socket there. It trusts every role.
class PostgresServer {
 public:
  PostgresServer();
  PostgresServer(const PostgresServer&) = delete;
  PostgresServer& operator=(const PostgresServer&) = delete;
  ~PostgresServer();

  // Returns when it takes connections.
  void Start();

  // To the server and all its backends. After SIGKILL it can be started again.
  void Signal(int signal);

  // Its password is "hunter2", which the server does not ask for.
  std::string Url(const std::string& role = "postgres") const;

  // What psql prints, with no headings or last newline. Throws if it fails.
  std::string Sql(const std::string& sql) const;
  Words Psql(const std::string& sql) const;

 private:
  TempFolder folder_;
  std::unique_ptr<Process> process_;
};

}  // namespace skud::test
