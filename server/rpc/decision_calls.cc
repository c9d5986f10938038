#include "server/rpc/decision_calls.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/log.h"
#include "core/base/status.h"
#include "core/plan/function.h"
#include "kernels/ops.h"
#include "proto/conversions.h"
#include "runtime/cpu/discovery.h"
#include "server/rpc/queries.h"
#include "tuner/verify/condemnations.h"

namespace skud {
namespace {

// A user's op may have decisions and no definition.
absl::StatusOr<Filter> ReadFilter(Node& node, const v1::Filter& proto, bool in_fleet) {
  SKUD_ASSIGN_OR_RETURN(Filter filter, FromProto(proto));
  if (!filter.op_name || node.definitions.Find(*filter.op_name) != nullptr) return filter;
  absl::Status built_in = FindOp(*filter.op_name).status();
  if (built_in.ok() || IsFunctionProblem(*filter.op_name)) return filter;
  const Filter of_op{.op_name = filter.op_name};
  SKUD_ASSIGN_OR_RETURN(const Page page,
                        in_fleet ? node.fleet.List(of_op, {}) : node.store->List(of_op, {}));
  if (page.decisions.empty()) return built_in;
  return filter;
}

// A problem on the CPU has a key for each count of threads. In the fleet, the smaller counts are
// also the keys of smaller nodes, so they are left.
std::vector<Filter> ForEachThreadCount(const Node& node, const Filter& filter, bool in_fleet) {
  const DeviceInfo& cpu = node.inventory.devices.back();
  absl::StatusOr<Key> key = ParseKey(filter.key.value_or(""), /*op=*/0);
  std::vector<Filter> filters{filter};
  if (!key.ok() || key->device_model != cpu.model) return filters;
  for (const std::string& model : in_fleet ? ModelsOfSameDevice(cpu, cpu.model) : AllModels(cpu)) {
    key->device_model = model;
    if (model != cpu.model) filters.emplace_back(filter).key = ToString(*key);
  }
  return filters;
}

// The pin that a new one must replace, if it is to be the one that is served.
absl::StatusOr<std::optional<Decision>> FindPin(Node& node, Task task) {
  for (const Key& key : task.keys()) {
    task.key = key;
    node.fleet.Fetch(task, absl::InfiniteDuration());
    SKUD_ASSIGN_OR_RETURN(auto pin, node.store->Find(key, AnyEnvironment()));
    if (pin) return pin;
  }
  return std::nullopt;
}

absl::StatusOr<Decision> MakePin(Node& node, const Task& task, const LaunchPlan& plan) {
  SKUD_ASSIGN_OR_RETURN(const auto raced, FindUsable(task, node.catalog, *node.store));
  SKUD_ASSIGN_OR_RETURN(Variant variant, ParseVariant(plan.variant));
  Decision pin =
      AsPin(raced.value_or(Decision{.key = task.key, .problem = plan.problem}), std::move(variant));
  pin.sku = plan.sku;
  pin.workspace_bytes = plan.workspace_bytes;
  return pin;
}

void Skip(int index, const absl::Status& why, v1::ImportResponse& response) {
  v1::ImportResponse::Skipped& skipped = *response.add_skipped();
  skipped.set_index(index);
  skipped.set_reason(std::string(why.message()));
}

// Empty if a change that has just been made will last.
std::string WarningOf(const Node& node) { return std::string(node.store->durability().message()); }

// The request's plans that pass their checks, by place, each with its index.
std::map<std::string, std::pair<Decision, int>> ValidDecisions(Node& node,
                                                               const v1::ImportRequest& request,
                                                               v1::ImportResponse& response) {
  std::map<std::string, std::pair<Decision, int>> valid;
  for (int i = 0; i < request.plans_size(); ++i) {
    absl::StatusOr<Decision> decision = ReadListedPlan(request.plans(i));
    const absl::StatusOr<bool> is_usable =
        decision.ok() ? node.validator.Validate(*decision) : decision.status();
    if (!is_usable.ok()) {
      Skip(i, is_usable.status(), response);
      continue;
    }
    const auto is_its_device = [&](const DeviceInfo& device) {
      return WithoutThreads(device.model) == WithoutThreads(decision->key.device_model);
    };
    if (!*is_usable &&
        !(node.is_frozen() && std::ranges::any_of(node.inventory.devices, is_its_device)))
      response.set_unusable(response.unusable() + 1);
    decision->tuned_at = absl::Now();
    valid[PlaceOf(*decision)] = {*decision, i};
  }
  return valid;
}

// With the store to itself.
absl::Status Merge(Node& node, const std::vector<Decision>& decisions,
                   v1::ImportResponse& response) {
  std::vector<Decision> changed;
  std::set<std::string> keys;
  for (const Decision& decision : decisions) {
    if (!decision.is_pin()) keys.insert(ToString(decision.key));
    SKUD_ASSIGN_OR_RETURN(const auto old, node.store->Find(decision.key, decision.environment));
    if (old && old->variant == decision.variant && old->provisional <= decision.provisional)
      continue;
    if (old) response.set_replaced(response.replaced() + 1);
    changed.push_back(decision);
  }
  response.set_added(std::ssize(changed) - response.replaced());
  response.set_unchanged(std::ssize(decisions) - std::ssize(changed));
  SKUD_RETURN_IF_ERROR(node.store->PutDurably(changed));
  node.tuner.Overrule([&](const Key& key) { return keys.contains(ToString(key)); });
  for (const Decision& decision : changed) node.fleet.Share(decision.key);
  if (!changed.empty()) {
    LogInfo("imported ", changed.size(), " decisions, of which ", response.replaced(),
            " replaced others");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status List(Node& node, const v1::ListRequest& request, const SendListing& send) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, ReadFilter(node, request.filter(), request.fleet()));
  for (const Filter& each : request.as_forget() ? ForEachThreadCount(node, filter, request.fleet())
                                                : std::vector{filter}) {
    const auto list = [&](const PageRequest& page) {
      return request.fleet() ? node.fleet.List(each, page) : node.store->List(each, page);
    };
    SKUD_RETURN_IF_ERROR(ListAsProtos(list, request.with_races(), send));
  }
  return absl::OkStatus();
}

absl::Status Forget(Node& node, const v1::ForgetRequest& request, v1::ForgetResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, ReadFilter(node, request.filter(), request.fleet()));
  if (request.all() != (request.filter().ByteSizeLong() == 0))
    return Invalid("say what to forget: a problem or filters, or else all");
  int64_t forgotten = 0;
  for (const Filter& each : ForEachThreadCount(node, filter, request.fleet())) {
    SKUD_ASSIGN_OR_RETURN(const int64_t there, request.fleet() ? node.fleet.Forget(each) : 0);
    SKUD_ASSIGN_OR_RETURN(const int64_t here, node.store->Exclusively([&] {
      absl::StatusOr<int64_t> count = node.store->Forget(each);
      if (count.ok() && each.environment != AnyEnvironment())
        node.tuner.Overrule([&](const Key& key) { return each.Covers(key); });
      return count;
    }));
    forgotten += request.fleet() ? there : here;
  }
  // A key that has lost the fleet's pin and kept its winner has no miss to fetch the pin again.
  if (filter.environment || filter.backend || filter.provisional) node.fleet.ShareAll();
  LogInfo("forgot ", forgotten, " of the ", request.fleet() ? "fleet's" : "node's", " decisions");
  response.set_forgotten(forgotten);
  return absl::OkStatus();
}

absl::Status CheckMayReplace(const Node& node, const Decision& pin, bool for_fleet) {
  if (pin.fleet.empty() || for_fleet || node.fleet.state() == FleetLink::State::kOff)
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the whole fleet is pinned to ", pin.variant.name(), "; change that with --fleet"));
}

absl::Status Pin(Node& node, const v1::PinRequest& request, const Deadline& deadline,
                 v1::PinResponse& response) {
  PlanQuery query = QueryOf(request.problem(), request.device(), request.caller());
  query.variant = request.variant();
  query.on_miss = OnMiss::kWait;
  SKUD_ASSIGN_OR_RETURN(PlanLookup lookup, node.planner.Begin(query, deadline));
  const Task task = lookup.task();
  if (task.is_empty()) return Invalid("the problem is empty, so it has no kernel to pin");
  SKUD_ASSIGN_OR_RETURN(const auto old, FindPin(node, task));
  if (old) SKUD_RETURN_IF_ERROR(CheckMayReplace(node, *old, request.fleet()));
  SKUD_ASSIGN_OR_RETURN(const Answer answer, node.planner.Finish(std::move(lookup), deadline));
  const ServedPlan& served = answer.served;
  if (request.variant().empty() && !answer.decision) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no winner to pin, so name a variant. ", served.plan.note));
  }
  SKUD_ASSIGN_OR_RETURN(Decision pin, MakePin(node, task, served.plan));
  pin.key = old ? old->key : task.key;
  if (pin.key != task.key) pin.problem = served.plan.problem;
  SKUD_RETURN_IF_ERROR(deadline.check());
  SKUD_RETURN_IF_ERROR(request.fleet() ? node.fleet.Pin(pin) : node.store->PutDurably({&pin, 1}));
  if (!request.fleet()) response.set_warning(WarningOf(node));
  LogInfo("pinned ", served.plan.problem, " to ", served.plan.variant,
          request.fleet() ? " for the fleet" : "");

  query.variant = served.plan.variant;
  SKUD_ASSIGN_OR_RETURN(const auto pinned, node.planner.Plan(query, deadline));
  ToProto(pinned->plan, *response.mutable_plan());
  return absl::OkStatus();
}

absl::Status Import(Node& node, const v1::ImportRequest& request, v1::ImportResponse& response) {
  std::vector<Decision> decisions;
  std::vector<int> indices;
  for (auto& [place, entry] : ValidDecisions(node, request, response)) {
    decisions.push_back(std::move(entry.first));
    indices.push_back(entry.second);
  }
  const std::vector<absl::Status> seeded = node.fleet.Seed(decisions);
  std::vector<Decision> accepted;
  for (size_t i = 0; i < decisions.size(); ++i) {
    if (seeded[i].ok()) {
      accepted.push_back(std::move(decisions[i]));
    } else {
      Skip(indices[i], seeded[i], response);
    }
  }
  SKUD_RETURN_IF_ERROR(node.store->Exclusively([&] { return Merge(node, accepted, response); }));
  response.set_warning(WarningOf(node));
  if (const absl::Status trouble = node.fleet.trouble();
      response.warning().empty() && !trouble.ok()) {
    response.set_warning(absl::StrCat(trouble.message(),
                                      "; once it is back, any winners that it has replace these"));
  }
  return absl::OkStatus();
}

}  // namespace skud
