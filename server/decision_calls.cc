#include "server/decision_calls.h"

#include <algorithm>

#include "core/log.h"
#include "core/status.h"
#include "proto/conversions.h"
#include "runtime/cpu_discovery.h"
#include "tuner/search.h"

namespace skud {
namespace {

absl::StatusOr<Filter> ReadFilter(const v1::Filter& proto) {
  SKUD_ASSIGN_OR_RETURN(Filter filter, FromProto(proto));
  if (filter.op_name) SKUD_RETURN_IF_ERROR(FindOp(*filter.op_name).status());
  return filter;
}

// A problem on the CPU has a key for each count of threads. In the fleet, the smaller counts are
// also the keys of smaller nodes, so they are left.
std::vector<Filter> ForEachThreadCount(const Node& node, const Filter& filter, bool in_fleet) {
  const DeviceInfo& cpu = node.inventory.devices.back();
  absl::StatusOr<Key> key = ParseKey(filter.key.value_or(""), /*op=*/0);
  std::vector<Filter> filters{filter};
  if (!key.ok() || key->device_model != cpu.model) return filters;
  for (const std::string& model : in_fleet ? KindredModels(cpu, cpu.model) : AllModels(cpu)) {
    key->device_model = model;
    if (model != cpu.model) filters.emplace_back(filter).key = ToString(*key);
  }
  return filters;
}

// It keeps the key's race, if there has been one, to show what it costs.
absl::StatusOr<Decision> MakePin(Node& node, const Task& task, const LaunchPlan& plan) {
  SKUD_ASSIGN_OR_RETURN(const auto raced, FindUsable(task, node.catalog, *node.store));
  Decision pin = raced.value_or(Decision{.key = task.key, .problem = plan.problem});
  SKUD_ASSIGN_OR_RETURN(pin.variant, ParseVariant(plan.variant));
  const auto trial = std::ranges::find(pin.trials, plan.variant, &Trial::variant);
  pin.time_us = trial != pin.trials.end() ? trial->time_us : 0;
  pin.environment = AnyEnvironment();
  pin.sku = plan.sku;
  pin.workspace_bytes = plan.workspace_bytes;
  pin.provisional = false;
  pin.measured_here = true;
  pin.tuned_at = absl::Now();
  pin.driver.clear();
  pin.fleet.clear();
  return pin;
}

}  // namespace

absl::Status List(Node& node, const v1::ListRequest& request, const SendListing& send) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, ReadFilter(request.filter()));
  const auto list = [&](const PageRequest& page) {
    return request.fleet() ? node.fleet.List(filter, page) : node.store->List(filter, page);
  };
  return ListAsProtos(list, request.with_races(), send);
}

absl::Status Forget(Node& node, const v1::ForgetRequest& request, v1::ForgetResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, ReadFilter(request.filter()));
  if (request.all() != (request.filter().ByteSizeLong() == 0))
    return Invalid("say what to forget: a problem or filters, or else all");
  int64_t forgotten = 0;
  for (const Filter& each : ForEachThreadCount(node, filter, request.fleet())) {
    SKUD_ASSIGN_OR_RETURN(const int64_t count,
                          request.fleet() ? node.fleet.Forget(each) : node.store->Forget(each));
    forgotten += count;
  }
  LogInfo("forgot ", forgotten, " of the ", request.fleet() ? "fleet's" : "node's", " decisions");
  response.set_forgotten(forgotten);
  return absl::OkStatus();
}

absl::Status Pin(Node& node, const v1::PinRequest& request, const Patience& patience,
                 v1::PinResponse& response) {
  PlanQuery query{request.problem(), request.device(), request.variant(), OnMiss::kWait};
  SKUD_ASSIGN_OR_RETURN(Planner::Ticket ticket, node.planner.Begin(query, patience));
  const Task& task = ticket.task;
  if (task.is_empty()) return Invalid("the problem is empty, so it has no kernel to pin");
  node.fleet.Fetch(task, absl::InfiniteDuration());
  SKUD_ASSIGN_OR_RETURN(const auto old, node.store->Find(task.key, AnyEnvironment()));
  if (old && !old->fleet.empty() && !request.fleet() &&
      node.fleet.state() != FleetLink::State::kOff) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the whole fleet is pinned to ", old->variant.name(), "; change that with --fleet"));
  }
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, node.planner.Finish(ticket, patience));
  if (!ticket.named && !ticket.decision) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no winner to pin, so name a variant. ", served.plan.note));
  }
  SKUD_ASSIGN_OR_RETURN(const Decision pin, MakePin(node, task, served.plan));
  SKUD_RETURN_IF_ERROR(request.fleet() ? node.fleet.Pin(pin) : node.store->Put(pin));
  LogInfo("pinned ", served.plan.problem, " to ", served.plan.variant,
          request.fleet() ? " for the fleet" : "");

  query.variant = served.plan.variant;
  SKUD_ASSIGN_OR_RETURN(const auto pinned, node.planner.Plan(query, patience));
  ToProto(pinned->plan, *response.mutable_plan());
  return absl::OkStatus();
}

absl::Status Import(Node& node, const v1::ImportRequest& request, v1::ImportResponse& response) {
  std::vector<Decision> changed;
  for (int i = 0; i < request.plans_size(); ++i) {
    absl::StatusOr<Decision> decision = ReadListedPlan(request.plans(i));
    const absl::StatusOr<bool> is_usable =
        decision.ok() ? node.vetting.Vet(*decision) : decision.status();
    if (!is_usable.ok()) {
      v1::ImportResponse::Skipped& skipped = *response.add_skipped();
      skipped.set_index(i);
      skipped.set_reason(std::string(is_usable.status().message()));
      continue;
    }
    const bool may_be_served =
        *is_usable || (node.options.frozen && node.vetting.DeviceFor(decision->key));
    if (!may_be_served) response.set_unusable(response.unusable() + 1);
    SKUD_ASSIGN_OR_RETURN(const auto old, node.store->Find(decision->key, decision->environment));
    if (old && old->variant == decision->variant && old->provisional <= decision->provisional) {
      response.set_unchanged(response.unchanged() + 1);
      continue;
    }
    if (old) response.set_replaced(response.replaced() + 1);
    decision->tuned_at = absl::Now();
    changed.push_back(*std::move(decision));
  }
  if (changed.empty()) return absl::OkStatus();
  response.set_added(std::ssize(changed) - response.replaced());
  SKUD_RETURN_IF_ERROR(node.store->PutAll(changed));
  for (const Decision& decision : changed) node.fleet.Share(decision.key);
  LogInfo("imported ", changed.size(), " decisions, of which ", response.replaced(),
          " replaced others");
  return absl::OkStatus();
}

}  // namespace skud
