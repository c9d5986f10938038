#include <iostream>

#include "client/cli/listing.h"
#include "client/cli/terminal.h"

namespace skud {

absl::Status ListCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ListResponse listing, ListingOf(invocation));
  PrintPlans(invocation, listing);
  return absl::OkStatus();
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
  return absl::OkStatus();
}

absl::Status ForgetCommand(const Invocation& invocation) {
  v1::ForgetRequest request;
  request.set_all(invocation.all);
  request.set_fleet(invocation.fleet);
  SKUD_ASSIGN_OR_RETURN(*request.mutable_filter(), FilterOf(invocation));
  if (!invocation.words.empty()) {
    SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
    SKUD_ASSIGN_OR_RETURN(const v1::DescribeResponse described,
                          Ask(invocation, &Connection::Stub::Describe, problem));
    request.mutable_filter()->set_key(described.key());
  }
  SKUD_ASSIGN_OR_RETURN(const v1::ForgetResponse response,
                        Ask(invocation, &Connection::Stub::Forget, request));
  if (!PrintedJson(invocation, response))
    std::cout << "forgot " << Counted(response.forgotten(), invocation.pinned ? "pin" : "decision")
              << "\n";
  return absl::OkStatus();
}

}  // namespace skud
