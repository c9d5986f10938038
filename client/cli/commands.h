#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace skud {

// A command line, parsed. Each command reads the fields that it has flags for.
struct Invocation {
  std::string address;
  std::string device;
  bool json = false;
  double timeout_s = 0;  // 0 means none.

  std::vector<std::string> words;  // The problem.
  std::string variant;
  std::string workload;
  bool force = false;
  std::vector<std::string> outputs;

  std::string category;
  std::string op;
  std::string element;
  std::string arch;
  std::string backend;
  std::string database;
  bool all = false;
};

using Command = absl::Status(const Invocation& invocation);

Command StatusCommand, DevicesCommand, OpsCommand, ListCommand, ForgetCommand;
Command TuneCommand, PlanCommand, VariantsCommand, ExplainCommand, RunCommand;

}  // namespace skud
