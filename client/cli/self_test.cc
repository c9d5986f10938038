#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/common.h"

namespace skud {
namespace {

using Report = v1::SelfTestResponse;

const char* WordFor(Report::Result result) {
  if (result == Report::RESULT_RIGHT) return "right";
  return result == Report::RESULT_WRONG ? "WRONG" : "untried";
}

void Print(const Report& report) {
  const auto& device = report.device();
  std::cout << Printable(absl::StrCat("skud ", report.version(), " on ", device.id(), ", ",
                                      device.model(), "; ", device.compiler()))
            << "\n\n";
  Table table({"PROBLEM", "VARIANT", "RESULT", ">TIME", ">OF COPY", "NOTE"});
  for (const Report::Check& check : report.checks()) {
    const bool is_timed = check.time_us() > 0;
    table.Add({check.problem(), check.variant(), WordFor(check.result()),
               is_timed ? FormatTime(check.time_us()) : "",
               is_timed ? FormatShare(check.bandwidth_share()) : "", Shortened(check.detail())});
  }
  table.Print();
  if (report.bandwidth_bytes_per_s() > 0) {
    std::cout << absl::StrFormat(
        "\nThe copy moves %.3g GB/s. These are defaults; tuning may beat them.\n",
        report.bandwidth_bytes_per_s() / 1e9);
  }
}

}  // namespace

absl::Status SelfTestCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  v1::SelfTestRequest request;
  request.set_device(invocation.device);
  Report report;
  {
    ProgressBar bar;
    SKUD_RETURN_IF_ERROR(
        connection->Read(&Connection::Stub::SelfTest, request, {}, [&](const Report& part) {
          report.MergeFrom(part);
          bar.Show(report.problems_done(), report.problems(), report.device().model());
          return absl::OkStatus();
        }));
  }
  if (!PrintedJson(invocation, report)) Print(report);
  const auto count = [&](Report::Result result) {
    return std::ranges::count(report.checks(), result, &Report::Check::result);
  };
  if (count(Report::RESULT_WRONG) > 0 || count(Report::RESULT_RIGHT) == 0) {
    return absl::InternalError(absl::StrCat(
        "of ", report.checks_size(), " checks, ", count(Report::RESULT_WRONG), " went wrong and ",
        count(Report::RESULT_UNTRIED),
        " could not be tried; please report it, with the output of skuctl selftest --json"));
  }
  if (!invocation.json)
    std::cout << count(Report::RESULT_RIGHT) << " of " << report.checks_size()
              << " checks are right, and none is wrong.\n";
  return absl::OkStatus();
}

}  // namespace skud
