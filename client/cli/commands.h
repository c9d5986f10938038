#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "skud/client.h"

namespace skud {

// A command line, parsed. Each command reads the fields that it has flags for.
struct Invocation {
  std::string address;
  TlsFiles tls;
  std::string device;
  bool json = false;
  double timeout_s = 0;  // 0 means none.

  std::vector<std::string> words;  // The problem; or the files or names of definitions.
  std::string variant;
  std::string
      file;  // A workload, plan set or report, to read or write; "-" is the standard stream.
  std::string other_file;
  std::vector<uint64_t> jobs;  // To cancel.
  bool exit_code = false;
  bool force = false;
  int trials = 0;
  double seconds = 0;
  std::string format;
  std::vector<std::string> outputs;

  std::string category;
  std::string op;
  std::string element;
  std::string arch;
  std::string backend;
  std::string database;
  bool pinned = false;
  bool provisional = false;
  bool dry_run = false;
  bool all = false;
  bool fleet = false;
};

using Command = absl::Status(const Invocation& invocation);

Command StatusCommand, QueueCommand, DevicesCommand, SelfTestCommand, OpsCommand;
Command TuneCommand, WorkloadCommand, PlanCommand, VariantsCommand, ExplainCommand, RunCommand;
Command DefineCommand, DefinitionsCommand, UndefineCommand;
Command ListCommand, PinCommand, ForgetCommand;
Command SaveCommand, ExportCommand, ImportCommand, DiffCommand, ReportCommand;

}  // namespace skud
