#include <iostream>

#include "client/cli/listing.h"
#include "client/cli/terminal.h"

namespace skud {

namespace {

// Gives how many it printed.
absl::StatusOr<int64_t> PrintListing(const Invocation& invocation,
                                     const std::vector<v1::ListRequest>& requests) {
  PlanPrinter printer(invocation);
  int64_t count = 0;
  const auto print = [&](const v1::ListResponse& part) {
    for (const v1::Plan& plan : part.plans()) printer.Add(plan);
    count += part.plans_size();
    return absl::OkStatus();
  };
  int skipped = 0;
  for (const v1::ListRequest& request : requests) {
    SKUD_ASSIGN_OR_RETURN(const int unread, ReadListing(invocation, request, print));
    skipped += unread;
  }
  printer.Finish(skipped);
  return count;
}

}  // namespace

absl::Status ListCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ListRequest request, ListRequestOf(invocation));
  return PrintListing(invocation, {request}).status();
}

absl::Status PinCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
  v1::PinRequest request;
  request.set_problem(problem.problem());
  request.set_device(invocation.device);
  request.set_variant(invocation.variant);
  request.set_fleet(invocation.fleet);
  SKUD_ASSIGN_OR_RETURN(const v1::PinResponse response,
                        Ask(invocation, &Connection::Stub::Pin, request));
  if (!PrintedJson(invocation, response.plan())) PrintPlan(response.plan());
  if (!response.warning().empty()) PrintWarning(response.warning());
  return absl::OkStatus();
}

absl::Status ForgetCommand(const Invocation& invocation) {
  std::vector<v1::ListRequest> selections(1);
  SKUD_ASSIGN_OR_RETURN(selections[0], ListRequestOf(invocation));
  selections[0].set_as_forget(true);
  if (!invocation.words.empty()) {
    SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
    SKUD_ASSIGN_OR_RETURN(const v1::DescribeResponse described,
                          Ask(invocation, &Connection::Stub::Describe, problem));
    if (!described.former_key().empty()) selections.push_back(selections[0]);
    selections.back().mutable_filter()->set_key(described.former_key());
    selections.front().mutable_filter()->set_key(described.key());
  }
  if (invocation.all != (selections[0].filter().ByteSizeLong() == 0))
    return Invalid("say what to forget: a problem or filters, or else --all");
  const char* const noun = invocation.pinned ? "pin" : "decision";
  if (invocation.dry_run) {
    SKUD_ASSIGN_OR_RETURN(const int64_t count, PrintListing(invocation, selections));
    if (!invocation.json) std::cout << "would forget " << Counted(count, noun) << "\n";
    return absl::OkStatus();
  }
  v1::ForgetResponse response;
  for (const v1::ListRequest& selection : selections) {
    v1::ForgetRequest request;
    request.set_all(invocation.all);
    request.set_fleet(invocation.fleet);
    *request.mutable_filter() = selection.filter();
    SKUD_ASSIGN_OR_RETURN(const v1::ForgetResponse part,
                          Ask(invocation, &Connection::Stub::Forget, request));
    response.set_forgotten(response.forgotten() + part.forgotten());
  }
  if (!PrintedJson(invocation, response))
    std::cout << "forgot " << Counted(response.forgotten(), noun) << "\n";
  return absl::OkStatus();
}

}  // namespace skud
