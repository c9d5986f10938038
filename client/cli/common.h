#pragma once

#include <string>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/connection.h"
#include "core/base/status.h"
#include "core/base/text.h"

// What the commands share.

namespace skud {

ClientOptions OptionsOf(const Invocation& invocation);

// One call, on a connection of its own.
template <typename Request, typename Response>
absl::StatusOr<Response> Ask(const Invocation& invocation,
                             Connection::Unary<Request, Response> method,
                             const Request& request = {}) {
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  return connection->Call(method, request);
}

// The problem that the words spell, which is parsed here so that a typo needs no daemon.
absl::StatusOr<v1::ProblemRequest> ProblemOf(const Invocation& invocation);

// A file, or standard input for "-". InvalidArgument if it cannot be read.
absl::StatusOr<std::string> ReadInput(const std::string& path, int64_t max_bytes);

// Writes the invocation's file whole or not at all, and says how many of `noun` it holds. For "-"
// it prints the text alone.
absl::Status WriteOutput(const Invocation& invocation, const std::string& text, int64_t count,
                         const char* noun);

// Prints the message if --json was given, and says whether it was.
bool PrintedJson(const Invocation& invocation, const google::protobuf::MessageLite& message);

// Prints plans as {"plans": [...]}, as they come; or as a table with one a line.
class PlanPrinter {
 public:
  explicit PlanPrinter(const Invocation& invocation);

  void Add(const v1::Plan& plan);
  void Finish(int skipped = 0);

 private:
  bool json_;
  bool is_empty_ = true;
  Table table_;
};

void PrintPlan(const v1::Plan& plan);

// Such as "cache (provisional)".
std::string SourceOf(const v1::Plan& plan);

// So that a problem of a thousand operands does not swamp a table.
std::string Shortened(const std::string& text);

// The same for a trial's detail, which may be a compiler's log.
std::string FirstLine(const std::string& detail);

}  // namespace skud
