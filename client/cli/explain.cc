#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/str_format.h"
#include "client/cli/common.h"
#include "client/cli/t4.h"
#include "client/cli/terminal.h"
#include "core/base/text.h"
#include "core/plan/decision.h"

namespace skud {
namespace {

constexpr int kBarWidth = 24;

bool WasTimed(const v1::Trial& trial) { return trial.outcome() == v1::OUTCOME_TIMED; }

void PrintCostOfPin(const v1::ExplainResponse& response, const std::vector<v1::Trial>& timed) {
  const std::string& winner = response.winner();
  const auto pinned = std::ranges::find(timed, response.plan().variant(), &v1::Trial::variant);
  const auto chosen =
      winner.empty() ? timed.begin() : std::ranges::find(timed, winner, &v1::Trial::variant);
  std::cout << Printable(response.plan().variant()) << " is pinned";
  if (winner == response.plan().variant()) {
    std::cout << ", and is also what tuning chose.\n";
  } else if (pinned != timed.end() && chosen != timed.end()) {
    std::cout << absl::StreamFormat(". It takes %.2f times as long as %s, which it displaces.\n",
                                    pinned->time_us() / chosen->time_us(),
                                    Printable(chosen->variant()));
  } else {
    std::cout << (winner.empty() ? "" : " over " + Printable(winner))
              << ", and has not been timed here.\n";
  }
}

void PrintRace(const v1::ExplainResponse& response, const std::vector<v1::Trial>& timed) {
  const bool is_gemm = response.flops() > 0;
  Table table({"", "VARIANT", ">TIME", ">SPREAD", ">ERROR", ">BANDWIDTH", is_gemm ? ">GFLOP/S" : "",
               "SPEED"});
  for (const v1::Trial& trial : timed) {
    const std::string bar = Bar(timed.front().time_us() / trial.time_us(), kBarWidth);
    const std::string rate = absl::StrFormat("%.1f", response.flops() / trial.time_us() / 1e3);
    table.Add({trial.variant() == response.plan().variant() ? "*" : "", trial.variant(),
               FormatTime(trial.time_us()), absl::StrFormat("%.1f%%", 100 * trial.spread()),
               absl::StrFormat("%.2g", trial.error()), FormatShare(trial.bandwidth_share()),
               is_gemm ? rate : "", bar});
  }
  table.Print();
  if (response.plan().source() == v1::PLAN_SOURCE_PINNED) return PrintCostOfPin(response, timed);
  if (!timed.empty() && timed.front().variant() != response.plan().variant()) {
    std::cout << "Those ahead of * were too close to call; ties go to the default, then to less "
                 "workspace, then by name.\n";
  }
  if (const double time_us = response.plan().time_us(); timed.size() > 1 && time_us > 0) {
    std::cout << absl::StreamFormat(
        "* is %.2f times as fast as the default, and %.2f times as fast as the slowest.\n",
        response.default_time_us() / time_us, timed.back().time_us() / time_us);
  }
}

// Those that were pruned for one reason share a line.
void PrintOthers(const std::vector<v1::Trial>& others) {
  Table table({"", "VARIANT", "OUTCOME", ">ERROR", "WHY"});
  std::set<std::string> reasons;
  for (const v1::Trial& trial : others) {
    std::string name = trial.variant();
    if (trial.outcome() == v1::OUTCOME_PRUNED) {
      if (!reasons.insert(trial.detail()).second) continue;
      const auto alike = std::ranges::count(others, trial.detail(), &v1::Trial::detail);
      if (alike > 1) absl::StrAppend(&name, " and ", alike - 1, " more");
    }
    table.Add({" ", name, NameOf(static_cast<Outcome>(trial.outcome())),
               trial.error() > 0 ? absl::StrFormat("%.2g", trial.error()) : "-",
               FirstLine(trial.detail())});
  }
  std::cout << "\n";
  table.Print();
}

}  // namespace

absl::Status ExplainCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest request, ProblemOf(invocation));
  absl::StatusOr<v1::ExplainResponse> response;
  {
    ProgressBar bar;
    bar.Show(0, 1, request.problem());
    response = Ask(invocation, &Connection::Stub::Explain, request);
  }
  SKUD_RETURN_IF_ERROR(response.status());
  if (invocation.format == "t4") {
    std::cout << AsT4(*response);
    return absl::OkStatus();
  }
  if (PrintedJson(invocation, *response)) return absl::OkStatus();
  PrintPlan(response->plan());
  if (response->trials().empty()) {
    if (response->plan().source() == v1::PLAN_SOURCE_PINNED) PrintCostOfPin(*response, {});
    return absl::OkStatus();
  }

  std::cout << "\nMeasured at " << Printable(response->tuned_at()) << " on "
            << Printable(Shortened(response->measured_problem())) << "\n";
  if (response->bytes_moved() > 0) {
    std::cout << absl::StreamFormat("It must move %s, and a streaming copy moved %.4g GB/s.\n",
                                    FormatBytes(response->bytes_moved()),
                                    response->bandwidth_bytes_per_s() / 1e9);
  }
  std::cout << "\n";
  std::vector<v1::Trial> timed;
  std::vector<v1::Trial> others;
  for (const v1::Trial& trial : response->trials())
    (WasTimed(trial) ? timed : others).push_back(trial);
  std::ranges::stable_sort(timed, {}, &v1::Trial::time_us);
  std::ranges::stable_sort(others, std::greater(), &v1::Trial::outcome);
  PrintRace(*response, timed);
  if (response->has_excluded() && response->plan().time_us() > 0) {
    const auto& excluded = response->excluded();
    std::cout << absl::StreamFormat("\n%s costs %.2f times: it excludes %s, which took %s.\n",
                                    Printable(excluded.term()),
                                    response->plan().time_us() / excluded.time_us(),
                                    Printable(excluded.variant()), FormatTime(excluded.time_us()));
  }
  if (!others.empty()) PrintOthers(others);
  return absl::OkStatus();
}

}  // namespace skud
