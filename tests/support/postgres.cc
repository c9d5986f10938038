#include "tests/support/postgres.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace skud::test {
namespace {

// Debian and Ubuntu keep the server's programs off the path.
std::string Program(const std::string& name) {
  std::error_code absent;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", absent)) {
    if (std::filesystem::exists(version.path() / "bin/initdb"))
      return version.path() / "bin" / name;
  }
  return name;
}

}  // namespace

Words Unprivileged(Words command, const TempFolder& folder) {
  if (geteuid() != 0) return command;
  if (chown(folder.path().c_str(), getpwnam("nobody")->pw_uid, -1) != 0)
    throw std::runtime_error("chown failed");
  command.insert(command.begin(),
                 {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"});
  return command;
}

PostgresServer::PostgresServer(const PostgresServer* primary) {
  Words make{Program("initdb"), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"};
  if (primary != nullptr)
    make = {Program("pg_basebackup"), "-R", "-c", "fast", "-d", primary->Url()};
  make.insert(make.end(), {"--no-sync", "-D", folder_ / "data"});
  const Exit made = Process(Unprivileged(make, folder_)).Wait();
  if (made.status != 0) throw std::runtime_error(make[0] + " failed: " + made.err);
  Start();
}

PostgresServer::~PostgresServer() {
  if (process_ == nullptr) return;
  Signal(SIGCONT);
  process_->Signal(SIGQUIT);  // Unlike SIGKILL, it frees the shared memory.
  process_->Wait();
}

void PostgresServer::Start() {
  process_ = std::make_unique<Process>(Unprivileged(
      {Program("postgres"), "-D", folder_ / "data", "-k", folder_.path(), "-p", "5432", "-h", ""},
      folder_));
  Eventually([&] { return process_->HasExited() || Process(Psql("")).Wait().status == 0; });
  if (process_->HasExited()) throw std::runtime_error("postgres did not start: " + process_->err());
}

void PostgresServer::Signal(int signal) {
  process_->Signal(SIGSTOP);  // So that it starts no more backends.
  const std::vector<pid_t> backends = ChildrenOf(process_->pid());
  for (const pid_t backend : backends) kill(backend, signal);
  process_->Signal(signal);
  if (signal != SIGKILL) return;
  process_.reset();
  Eventually([&] { return std::ranges::none_of(backends, IsRunning); });
}

std::string PostgresServer::Url(const std::string& role, const std::string& database) const {
  return absl::StrCat("postgresql://", role, ":hunter2@/", database, "?port=5432&host=", host());
}

Exit PostgresServer::Shell(const std::string& script, const TempFolder& folder) const {
  const std::string programs = std::filesystem::path(Program("psql")).parent_path();
  return Process({"sh", "-ec", absl::StrCat("PATH=$1:$PATH; cd $2\n", script), "sh", programs,
                  folder.path()},
                 {"PGHOST=" + host(), "PGPORT=5432", "PGUSER=postgres", "PGDATABASE=postgres"})
      .Wait();
}

Words PostgresServer::Psql(const std::string& sql) const {
  return {Program("psql"), "-XqAt", "-c", sql, Url()};
}

std::string PostgresServer::Sql(const std::string& sql) const {
  const Exit exit = Process(Psql(sql)).Wait();
  if (exit.status != 0) throw std::runtime_error(sql + ": " + exit.err);
  return std::string(absl::StripTrailingAsciiWhitespace(exit.out));
}

}  // namespace skud::test
