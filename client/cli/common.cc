#include "client/cli/common.h"

#include <fstream>
#include <iomanip>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/plan/function.h"
#include "core/problem/problem.h"
#include "db/json_rows.h"
#include "proto/conversions.h"
#include "proto/schema.h"

namespace skud {
namespace {

constexpr size_t kMaxCellBytes = 96;

}  // namespace

std::string SourceOf(const v1::Plan& plan) {
  return Name(static_cast<PlanSource>(plan.source())) +
         (plan.provisional() ? " (provisional)" : "");
}

ClientOptions OptionsOf(const Invocation& invocation) {
  using std::chrono::milliseconds;
  return {.address = invocation.address,
          .connect_timeout = milliseconds(500),
          .timeout = invocation.timeout_s > 0
                         ? absl::ToChronoMilliseconds(absl::Seconds(invocation.timeout_s))
                         : milliseconds::max(),
          .tls = invocation.tls};
}

absl::StatusOr<v1::ProblemRequest> ProblemOf(const Invocation& invocation) {
  v1::ProblemRequest request;
  request.set_problem(absl::StrJoin(invocation.words, " "));
  request.set_device(invocation.device);
  SKUD_RETURN_IF_ERROR(IsFunctionProblem(request.problem())
                           ? CheckAscii(request.problem())
                           : ParseProblem(request.problem()).status());
  return request;
}

absl::StatusOr<std::string> ReadInput(const std::string& path, int64_t max_bytes) {
  absl::StatusOr<std::string> text = ReadFile(path == "-" ? "/dev/stdin" : path, max_bytes);
  if (!text.ok()) return Invalid(text.status().message());
  return text;
}

absl::Status WriteOutput(const Invocation& invocation, const std::string& text, int64_t count,
                         const char* noun) {
  const std::string& path = invocation.file;
  if (path == "-") {
    std::cout << text;
    return absl::OkStatus();
  }
  // The new file takes the old one's place, which would destroy a database or a device's name.
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (fs::exists(path, error) && !fs::is_regular_file(path, error))
    return Invalid(path, " is not a regular file; - is standard output");
  std::string start;
  std::ifstream(path) >> std::setw(6) >> start;
  if (start == "SQLite") return Invalid(path, " is a database; to read from it, give it as --db");
  SKUD_RETURN_IF_ERROR(WriteFile(target, {text}));
  if (invocation.json) {
    std::cout << Dump({{"file", path}, {absl::StrCat(noun, "s"), count}}) << "\n";
  } else {
    std::cout << Printable(path) << ": " << Counted(count, noun) << "\n";
  }
  return absl::OkStatus();
}

bool PrintedJson(const Invocation& invocation, const google::protobuf::MessageLite& message) {
  if (invocation.json) std::cout << ToJson(message, /*indented=*/true);
  return invocation.json;
}

PlanPrinter::PlanPrinter(const Invocation& invocation)
    : json_(invocation.json),
      table_({"PROBLEM", "ARCH", "VARIANT", ">TIME", ">BANDWIDTH", "GUARANTEE", "SOURCE"}) {}

void PlanPrinter::Add(const v1::Plan& plan) {
  if (json_) {
    std::cout << (std::exchange(is_empty_, false) ? "{\n \"plans\": [\n  " : ",\n  ")
              << absl::StrReplaceAll(absl::StripSuffix(ToJson(plan, /*indented=*/true), "\n"),
                                     {{"\n", "\n  "}});
    return;
  }
  table_.Add({Shortened(plan.problem()), plan.sku().arch(), plan.variant(),
              FormatTime(plan.time_us()), FormatShare(plan.bandwidth_share()),
              ToString(FromProto(plan.sku()).precision_guarantee), SourceOf(plan)});
}

void PlanPrinter::Finish(int skipped) {
  if (!json_) return table_.PrintToFit();
  std::cout << (is_empty_ ? "{\n \"plans\": []" : "\n ]") << ",\n \"skipped\": " << skipped
            << ",\n \"races\": []\n}\n";
}

void PrintPlan(const v1::Plan& plan) {
  Table table({"", ""});
  table.Add({"problem", Shortened(plan.problem())});
  table.Add({"key", plan.key()});
  if (!plan.device().empty()) table.Add({"device", plan.device()});
  table.Add({"sku", ToString(FromProto(plan.sku()))});
  table.Add({"variant", plan.variant()});
  table.Add({"source", SourceOf(plan)});
  if (plan.time_us() > 0) {
    const std::string share =
        absl::StrCat(", ", FormatShare(plan.bandwidth_share()), " of measured bandwidth");
    table.Add({"time", FormatTime(plan.time_us()) + (plan.bandwidth_share() > 0 ? share : "")});
  }
  if (plan.workspace_bytes() > 0) table.Add({"workspace", FormatBytes(plan.workspace_bytes())});
  if (!plan.note().empty()) table.Add({"note", plan.note()});
  table.Print();
}

std::string Shortened(const std::string& text) {
  return text.size() <= kMaxCellBytes ? text
                                      : absl::StrCat(text.substr(0, kMaxCellBytes - 20), " ... ",
                                                     text.substr(text.size() - 15));
}

std::string FirstLine(const std::string& detail) {
  return detail.substr(0, std::min(detail.find('\n'), 3 * kMaxCellBytes));
}

}  // namespace skud
