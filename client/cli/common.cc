#include "client/cli/common.h"

#include <iostream>

#include "absl/strings/str_join.h"
#include "client/cli/terminal.h"
#include "core/problem.h"
#include "core/text.h"
#include "proto/conversions.h"
#include "proto/json.h"

namespace skud {
namespace {

constexpr size_t kMaxCellBytes = 96;

std::string SourceOf(const v1::Plan& plan) {
  return Name(static_cast<PlanSource>(plan.source())) +
         (plan.provisional() ? " (provisional)" : "");
}

}  // namespace

ClientOptions OptionsOf(const Invocation& invocation) {
  using std::chrono::milliseconds;
  return {.address = invocation.address,
          .connect_timeout = milliseconds(500),
          .timeout = invocation.timeout_s > 0
                         ? absl::ToChronoMilliseconds(absl::Seconds(invocation.timeout_s))
                         : milliseconds::max()};
}

absl::StatusOr<v1::ProblemRequest> ProblemOf(const Invocation& invocation) {
  v1::ProblemRequest request;
  request.set_problem(absl::StrJoin(invocation.words, " "));
  request.set_device(invocation.device);
  SKUD_RETURN_IF_ERROR(ParseProblem(request.problem()).status());
  return request;
}

bool PrintedJson(const Invocation& invocation, const google::protobuf::Message& message) {
  if (invocation.json) std::cout << ToJson(message, /*indented=*/true);
  return invocation.json;
}

void PrintPlans(const Invocation& invocation, const v1::ListResponse& plans) {
  if (PrintedJson(invocation, plans)) return;
  Table table({"PROBLEM", "ARCH", "VARIANT", ">TIME", ">BANDWIDTH", "GUARANTEE", "SOURCE"});
  for (const v1::Plan& plan : plans.plans()) {
    table.Add({Shortened(plan.problem()), plan.sku().arch(), plan.variant(),
               FormatTime(plan.time_us()), FormatShare(plan.bandwidth_share()),
               ToString(FromProto(plan.sku()).precision_guarantee), SourceOf(plan)});
  }
  table.Print();
}

void PrintPlan(const v1::Plan& plan) {
  Table table({"", ""});
  table.Add({"problem", Shortened(plan.problem())});
  table.Add({"key", plan.key()});
  table.Add({"device", plan.device()});
  table.Add({"sku", ToString(FromProto(plan.sku()))});
  table.Add({"variant", plan.variant()});
  table.Add({"source", SourceOf(plan)});
  if (plan.time_us() > 0) {
    table.Add(
        {"time", absl::StrCat(FormatTime(plan.time_us()), ", ", FormatShare(plan.bandwidth_share()),
                              " of measured bandwidth")});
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

}  // namespace skud
