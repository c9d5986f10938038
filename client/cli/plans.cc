#include <filesystem>
#include <iostream>

#include "client/cli/common.h"
#include "client/cli/terminal.h"
#include "core/base/text.h"
#include "core/problem/problem.h"
#include "core/problem/workload.h"
#include "proto/conversions.h"

namespace skud {
namespace {

// No problem is one word, so `tune FILE` means `tune -f FILE`.
Invocation WithAnyWorkload(Invocation invocation) {
  std::error_code absent;
  if (invocation.file.empty() && invocation.words.size() == 1 &&
      SplitWords(invocation.words[0]).size() == 1 &&
      (invocation.words[0].find_first_of("./") != std::string::npos ||
       std::filesystem::exists(invocation.words[0], absent)))
    invocation.file = std::exchange(invocation.words, {})[0];
  return invocation;
}

absl::StatusOr<v1::TuneRequest> TuneRequestOf(const Invocation& invocation) {
  if (invocation.words.empty() == invocation.file.empty())
    return Invalid("give either a problem or -f WORKLOAD");
  v1::TuneRequest request;
  request.set_device(invocation.device);
  request.set_force(invocation.force);
  request.set_trials(invocation.trials);
  request.set_seconds(invocation.seconds);
  if (invocation.file.empty()) {
    SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
    request.add_items()->set_problem(problem.problem());
    return request;
  }
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadInput(invocation.file, kMaxWorkloadBytes));
  SKUD_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines,
                        InContext(invocation.file, ParseWorkload(text)));
  for (const WorkloadLine& line : lines) {
    v1::TuneRequest::Item& item = *request.add_items();
    item.set_problem(line.problem);
    item.set_label(absl::StrCat("line ", line.number));
  }
  return request;
}

}  // namespace

absl::Status TuneCommand(const Invocation& given) {
  const Invocation invocation = WithAnyWorkload(given);
  SKUD_ASSIGN_OR_RETURN(const v1::TuneRequest request, TuneRequestOf(invocation));
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  v1::ListResponse all;
  {
    ProgressBar bar;
    const auto show = [&](const v1::TuneResponse& response) {
      if (response.has_plan()) *all.add_plans() = response.plan();
      const int done = all.plans_size();
      if (done >= request.items_size()) return absl::OkStatus();
      const std::string& problem = request.items(done).problem();
      const v1::TuneResponse::Search& search = response.search();
      if (response.has_search()) {
        bar.Show(search.trials(), search.most_trials(),
                 absl::StrCat("trials, best ", FormatTime(search.best_time_us()), ": ", problem));
      } else {
        bar.Show(done, request.items_size(), problem);
      }
      return absl::OkStatus();
    };
    SKUD_RETURN_IF_ERROR(show({}));
    const absl::Status status = connection->Read(&Connection::Stub::Tune, request, {}, show);
    const bool blames_file = absl::IsInvalidArgument(status) && !invocation.file.empty();
    SKUD_RETURN_IF_ERROR(blames_file ? InContext(invocation.file, status) : status);
  }
  PlanPrinter printer(invocation);
  for (const v1::Plan& plan : all.plans()) printer.Add(plan);
  printer.Finish();
  for (const v1::Plan& plan : all.plans()) {
    if (!plan.note().empty())
      PrintWarning(absl::StrCat(Shortened(plan.problem()), ": ", plan.note()));
  }
  return absl::OkStatus();
}

absl::Status SaveCommand(const Invocation& given) {
  Invocation invocation = WithAnyWorkload(given);
  SKUD_ASSIGN_OR_RETURN(const v1::TuneRequest workload, TuneRequestOf(invocation));
  v1::SaveRequest request;
  for (const v1::TuneRequest::Item& line : workload.items()) {
    v1::SaveRequest::Item& item = *request.add_items();
    item.set_problem(line.problem());
    item.set_label(line.label().empty() ? "the problem" : line.label());
    item.set_device(invocation.device);
  }
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  std::string file;
  std::vector<std::string> notes;
  {
    ProgressBar bar;
    const auto keep = [&](const v1::SaveResponse& response) {
      file += response.part();
      if (!response.note().empty())
        notes.push_back(
            absl::StrCat(request.items(response.done() - 1).label(), ": ", response.note()));
      bar.Show(response.done(), request.items_size(), "saved");
      return absl::OkStatus();
    };
    SKUD_RETURN_IF_ERROR(connection->Read(&Connection::Stub::Save, request, {}, keep));
  }
  for (const std::string& note : notes) PrintWarning(note);
  invocation.file = invocation.other_file;
  return WriteOutput(invocation, file, request.items_size(), "problem");
}

absl::Status WorkloadCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::GetWorkloadResponse response,
                        Ask(invocation, &Connection::Stub::GetWorkload));
  if (invocation.file == "-" && PrintedJson(invocation, response)) return absl::OkStatus();
  std::string text;
  for (const std::string& problem : response.problems()) absl::StrAppend(&text, problem, "\n");
  return WriteOutput(invocation, text, response.problems_size(), "problem");
}

absl::Status PlanCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
  v1::PlanRequest request;
  request.set_problem(problem.problem());
  request.set_device(invocation.device);
  request.set_variant(invocation.variant);
  SKUD_ASSIGN_OR_RETURN(const v1::PlanResponse response,
                        Ask(invocation, &Connection::Stub::Plan, request));
  if (!PrintedJson(invocation, response.plan())) PrintPlan(response.plan());
  return absl::OkStatus();
}

absl::Status VariantsCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest request, ProblemOf(invocation));
  SKUD_ASSIGN_OR_RETURN(const v1::VariantsResponse response,
                        Ask(invocation, &Connection::Stub::Variants, request));
  if (PrintedJson(invocation, response)) return absl::OkStatus();
  Table table({"VARIANT", "BACKEND", "GUARANTEE", ">WORKSPACE", "NOT RACED BECAUSE"});
  for (const auto& candidate : response.variants()) {
    const KernelSku sku = FromProto(candidate.sku());
    table.Add({candidate.variant(), Name(sku.backend), ToString(sku.precision_guarantee),
               FormatBytes(candidate.workspace_bytes()),
               candidate.condemned().empty() ? candidate.pruned()
                                             : Shortened("condemned as " + candidate.condemned())});
  }
  table.Print();
  return absl::OkStatus();
}

}  // namespace skud
