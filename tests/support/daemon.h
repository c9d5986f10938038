#pragma once

#include <csignal>
#include <memory>
#include <string>

#include <nlohmann/json.hpp>

#include "tests/support/process.h"

namespace skud::test {

using Json = nlohmann::json;

// A real daemon, with a socket and a database of its own. Its fields may be changed between a Stop
// and a Start.
class Daemon {
 public:
  // `name` is "skud", or one of its test builds.
  explicit Daemon(const std::string& name = "skud", Words more_flags = {}, Words environment = {});
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();  // Shows its log if the test has failed.

  // Returns when it is listening, and throws if it exits instead.
  void Start();
  Exit Stop(int signal = SIGTERM);
  void Restart(int signal = SIGTERM);
  Process& process() const { return *process_; }

  Words Command() const;

  // The digits that follow the first `host` in its log, such as "127.0.0.1:".
  std::string PortAfter(const std::string& host) const;

  // Runs skuctl against it. The words are split at spaces.
  Exit Ctl(const std::string& words) const;

  // The same, left running.
  std::unique_ptr<Process> Begin(const std::string& words) const;

  // The same with --json. Throws if skuctl fails.
  Json Ask(const std::string& words) const;

  // The one plan of `skuctl tune`.
  Json Tune(const std::string& words) const { return Ask("tune " + words)["plans"][0]; }
  // The first job of that kind, such as "TUNING", once there is one in that state.
  Json AwaitJob(const std::string& kind, const std::string& state = "RUNNING") const;
  int64_t Count(const char* status_field) const;

  TempFolder folder;
  std::string address = "unix:" + folder / "socket";
  std::string database = folder / "skud.db";
  Words launcher;  // The program, after whatever wraps it.
  Words flags;
  Words settings;

 private:
  std::unique_ptr<Process> process_;
};

// The problem that saboteurs compete for.
inline const std::string kFma = "fma f32:1024 f32:1024 f32:1024";

inline Daemon Emulated(const Words& flags = {}, const Words& settings = {}) {
  return Daemon("skud-emulated", flags, settings);
}

}  // namespace skud::test
