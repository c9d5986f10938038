#include "server/status_calls.h"

#include <unistd.h>

#include "core/status.h"

namespace skud {

namespace {

void DescribeFleet(const Node& node, v1::FleetStatus& fleet) {
  const Replica::Counts counts = node.fleet.counts();
  fleet.set_state(static_cast<v1::FleetState>(node.fleet.state()));
  fleet.set_server(node.fleet_server);
  fleet.set_adopted(counts.adopted);
  fleet.set_published(counts.published);
  fleet.set_skipped(counts.skipped);
  fleet.set_unshared(counts.unshared);
}

std::vector<std::string> WarningsOf(const Node& node) {
  std::vector<std::string> warnings = node.inventory.warnings;
  for (std::string& warning : node.store->warnings()) warnings.push_back(std::move(warning));
  if (const auto warning = node.binaries.warning()) warnings.push_back(*warning);
  if (const absl::Status trouble = node.fleet.trouble(); !trouble.ok())
    warnings.emplace_back(trouble.message());
  return warnings;
}

}  // namespace

absl::Status GetStatus(const Node& node, v1::GetStatusResponse& response) {
  Tuner::Counts counts = node.tuner.counts();
  SKUD_ASSIGN_OR_RETURN(const int64_t decisions, node.store->Count());
  response.set_version(SKUD_VERSION);
  response.set_pid(getpid());
  response.set_address(node.address);
  response.set_database(node.options.database);
  response.set_frozen(node.options.frozen);
  response.set_metrics_address(node.metrics_address);
  response.set_uptime_s(absl::ToDoubleSeconds(absl::Now() - node.started));
  response.set_decisions(decisions);
  response.set_tunings_queued(counts.queued);
  response.set_tunings_running(counts.running);
  response.set_tunings_finished(counts.finished);
  response.set_workers(static_cast<int>(counts.labs.workers));
  response.set_workers_lost(counts.labs.workers_lost);
  for (const Outcome outcome :
       {Outcome::kUnbuilt, Outcome::kWrong, Outcome::kFaulted, Outcome::kHung})
    (*response.mutable_rejections())[NameOf(outcome)] = counts.labs.rejections[outcome];
  const Planner::Counts served = node.planner.counts();
  for (const auto& [source, count] : served.plans)
    (*response.mutable_plans())[Name(source)] = count;
  response.set_misses(served.misses);
  response.set_buffer_bytes(node.buffers.total_bytes());
  response.set_open_devices(node.pool.open_count());
  DescribeFleet(node, *response.mutable_fleet());
  for (std::string& warning : WarningsOf(node)) response.add_warnings(std::move(warning));
  return absl::OkStatus();
}

void ListDevices(const Node& node, v1::ListDevicesResponse& response) {
  for (const DeviceInfo& info : node.inventory.devices) {
    v1::ListDevicesResponse::Device& device = *response.add_devices();
    device.set_id(info.id);
    device.set_uuid(info.uuid);
    device.set_model(info.model);
    device.set_arch(Name(info.arch));
    device.set_processors(info.processors);
    device.set_memory_bytes(info.memory_bytes);
    device.set_driver(info.driver);
    device.set_compiler(info.compiler);
  }
}

void GetWorkload(const Node& node, v1::GetWorkloadResponse& response) {
  for (std::string& problem : node.asked.Problems()) response.add_problems(std::move(problem));
}

void ListOps(v1::ListOpsResponse& response) {
  for (const Op& op : AllOps()) {
    v1::ListOpsResponse::Op& listed = *response.add_ops();
    listed.set_name(op.name);
    listed.set_category(static_cast<v1::Category>(op.category));
    listed.set_op(op.number);
    listed.set_usage(op.usage);
    listed.set_elements(op.elements.description);
  }
}

}  // namespace skud
