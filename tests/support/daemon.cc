#include "tests/support/daemon.h"

#include <gtest/gtest.h>

#include <iostream>
#include <stdexcept>

#include "absl/strings/match.h"
#include "core/problem/problem.h"

namespace skud::test {

Daemon::Daemon(const std::string& name, Words more_flags, Words environment)
    : launcher{Sibling(name)}, flags(std::move(more_flags)), settings(std::move(environment)) {
  // So that the plain daemon's default device is the CPU on every machine.
  if (name == "skud") settings.emplace_back("CUDA_VISIBLE_DEVICES=");
  Start();
}

Daemon::~Daemon() {
  if (process_ != nullptr && testing::Test::HasFailure())
    std::cerr << "The daemon's log:\n" << process_->err();
}

Words Daemon::Command() const {
  Words command = launcher;
  command.insert(command.end(), {"--listen", address});
  if (!database.empty()) command.insert(command.end(), {"--db", database});
  if (std::ranges::count(flags, "--scratch") == 0)
    command.insert(command.end(), {"--scratch", "64MiB"});
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

void Daemon::Start() {
  // A developer's own fleet is no place for a test, and other tests would starve an idle tuning.
  Words all{"SKUD_FLEET=", "SKUD_BACKGROUND=normal"};
  all.insert(all.end(), settings.begin(), settings.end());
  process_ = std::make_unique<Process>(Command(), all);
  const auto is_listening = [&] { return absl::StrContains(process_->err(), "is listening"); };
  Eventually([&] { return is_listening() || process_->HasExited(); });
  if (!is_listening()) throw std::runtime_error("the daemon did not start: " + process_->err());
}

Exit Daemon::Stop(int signal) {
  process_->Signal(signal);
  return process_->Wait();
}

void Daemon::Restart(int signal) {
  Stop(signal);
  Start();
}

std::string Daemon::PortAfter(const std::string& host) const {
  const std::string log = process_->err();
  return std::to_string(std::stoi(log.substr(log.find(host) + host.size())));
}

Exit Daemon::Ctl(const std::string& words) const { return Begin(words)->Wait(); }

Json Daemon::AwaitJob(const std::string& kind, const std::string& state) const {
  Json found;
  Eventually([&] {
    const Json queue = Ask("queue");
    for (const Json& job : queue["jobs"]) {
      if (found.is_null() && job["kind"] == "JOB_KIND_" + kind &&
          job["state"] == "JOB_STATE_" + state)
        found = job;
    }
    return !found.is_null();
  });
  if (found.is_null()) throw std::runtime_error("there is no such job: " + Ctl("queue").out);
  return found;
}

std::unique_ptr<Process> Daemon::Begin(const std::string& words) const {
  Words command = SplitWords(words);
  command.insert(command.begin(), Sibling("skuctl"));
  return std::make_unique<Process>(command, Words{"SKUD_ADDRESS=" + address});
}

Json Daemon::Ask(const std::string& words) const {
  const Exit exit = Ctl(words + " --json");
  if (exit.status != 0)
    throw std::runtime_error("skuctl " + words + ": " + exit.err + process_->err());
  return Json::parse(exit.out);
}

int64_t Daemon::Count(const char* status_field) const {
  const Json value = Ask("status").at(status_field);
  return value.is_string() ? std::stoll(value.get<std::string>())
                           : value.get<int64_t>();  // An int64 is a string.
}

}  // namespace skud::test
