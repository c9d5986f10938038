#include "server/rpc/function_calls.h"

#include <algorithm>

#include "core/base/log.h"
#include "core/base/status.h"
#include "core/plan/function.h"
#include "proto/decisions.h"
#include "server/rpc/decision_calls.h"
#include "server/rpc/plan_calls.h"

namespace skud {
namespace {

using ListDecisions = std::function<absl::StatusOr<Page>(const Filter&, const PageRequest&)>;

struct FunctionRecord {
  std::optional<Decision> winner;  // The newest.
  std::optional<Decision> pin;

  const Decision* served() const { return pin ? &*pin : (winner ? &*winner : nullptr); }
};

// Its callers name their own devices. With no `device`, the last of those to be tuned is meant.
absl::StatusOr<FunctionRecord> FindRecord(const ListDecisions& list, Key wanted,
                                          const DeviceInfo* device) {
  std::optional<Decision> newest;
  for (std::optional<std::string> from = ""; from;) {
    SKUD_ASSIGN_OR_RETURN(const Page page, list({.op_name = wanted.op_name}, {*from}));
    for (const Decision& one : page.decisions) {
      wanted.arch = one.key.arch;
      wanted.device_model = one.key.device_model;
      if (one.key == wanted && (device == nullptr || device->arch == one.key.arch) &&
          (!newest || one.tuned_at >= newest->tuned_at))
        newest = one;
    }
    from = page.next;
  }
  FunctionRecord record;
  if (!newest) return record;
  SKUD_ASSIGN_OR_RETURN(Page page, list({.key = ToString(newest->key)}, {.with_trials = true}));
  std::ranges::stable_sort(page.decisions, {}, &Decision::tuned_at);
  for (Decision& one : page.decisions) (one.is_pin() ? record.pin : record.winner) = one;
  return record;
}

// The key that the problem would have on the device, and what is stored for it.
absl::StatusOr<std::pair<Key, FunctionRecord>> LookUp(Node& node, const std::string& problem,
                                                      const std::string& device_name) {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* const device, node.planner.FindDevice(device_name));
  SKUD_ASSIGN_OR_RETURN(const Key key, FunctionKey(problem, device->model, device->arch));
  const DeviceInfo* const named = device_name.empty() ? nullptr : device;
  SKUD_ASSIGN_OR_RETURN(FunctionRecord record,
                        FindRecord(std::bind_front(&Store::List, node.store.get()), key, named));
  if (record.served() == nullptr)
    record = FindRecord(std::bind_front(&Fleet::List, &node.fleet), key, named).value_or(record);
  return std::pair(record.served() != nullptr ? record.served()->key : key, record);
}

absl::StatusOr<FunctionRecord> TunedRecord(Node& node, const std::string& problem,
                                           const std::string& device) {
  SKUD_ASSIGN_OR_RETURN(auto found, LookUp(node, problem, device));
  if (found.second.served() != nullptr) return found.second;
  return absl::NotFoundError(absl::StrCat(
      Quoted(problem), " is not tuned, and only a program that calls the function can tune it; ",
      "skuctl list --category function shows those that are"));
}

}  // namespace

absl::Status DescribeFunction(Node& node, const v1::ProblemRequest& request,
                              v1::DescribeResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const auto found, LookUp(node, request.problem(), request.device()));
  response.set_problem(request.problem());
  response.set_key(ToString(found.first));
  return absl::OkStatus();
}

absl::Status ExplainFunction(Node& node, const v1::ProblemRequest& request,
                             v1::ExplainResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const FunctionRecord record,
                        TunedRecord(node, request.problem(), request.device()));
  ToProto(*record.served(), *response.mutable_plan());
  if (record.winner) response.set_winner(record.winner->variant.name());
  DescribeRace(record.winner.value_or(*record.served()), response);
  return absl::OkStatus();
}

absl::Status PinFunction(Node& node, const v1::PinRequest& request, v1::PinResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const FunctionRecord record,
                        TunedRecord(node, request.problem(), request.device()));
  if (record.pin) SKUD_RETURN_IF_ERROR(CheckMayReplace(node, *record.pin, request.fleet()));
  const Decision raced = record.winner.value_or(*record.served());
  SKUD_ASSIGN_OR_RETURN(
      Variant variant,
      ParseConfiguration(request.variant().empty() ? raced.variant.name() : request.variant()));
  const auto trial = std::ranges::find_if(raced.trials, [&](const Trial& one) {
    return ParseVariant(one.variant).value_or(Variant()) == variant;
  });
  if (trial != raced.trials.end()) {
    if (trial->outcome != Outcome::kTimed)
      return absl::FailedPreconditionError(
          absl::StrCat(trial->variant, " was rejected: ", trial->detail));
    SKUD_ASSIGN_OR_RETURN(variant, ParseVariant(trial->variant));
  } else if (!std::ranges::is_permutation(variant.macros, raced.variant.macros, {},
                                          &std::pair<std::string, std::string>::first,
                                          &std::pair<std::string, std::string>::first)) {
    return Invalid(Quoted(request.variant()), " has other parameters than ", raced.variant.name());
  } else if (variant != raced.variant) {
    response.set_warning(
        "it has not been tried, so it holds only if its next caller finds it legal and right");
  }
  const Decision pin = AsPin(raced, variant);
  SKUD_RETURN_IF_ERROR(request.fleet() ? node.fleet.Pin(pin) : node.store->PutDurably({&pin, 1}));
  LogInfo("pinned ", pin.problem, " to ", variant.name(), request.fleet() ? " for the fleet" : "");
  ToProto(pin, *response.mutable_plan());
  return absl::OkStatus();
}

}  // namespace skud
