#include "server/rpc/status_calls.h"

#include <unistd.h>

#include <algorithm>

#include "core/base/log.h"
#include "core/base/status.h"
#include "kernels/ops.h"
#include "proto/schema.h"

namespace skud {

namespace {

// A status shows the jobs that have run this long, and at most so many of those and of condemned
// variants.
constexpr absl::Duration kLong = absl::Seconds(2);
constexpr int kMostShown = 20;

// So that thousands of jobs fit in a message.
constexpr size_t kMostProblemBytes = 400;

void ToProto(const JobInfo& info, v1::Job& job) {
  job.set_id(info.id);
  job.set_kind(static_cast<v1::JobKind>(info.kind));
  job.set_state(static_cast<v1::JobState>(info.state));
  job.set_age_s(absl::ToDoubleSeconds(info.age));
  job.set_problem(AsUtf8(info.problem.substr(0, kMostProblemBytes)));
  job.set_device(info.device);
  job.set_waiters(info.waiters);
  job.set_note(AsUtf8(info.note.substr(0, kMostProblemBytes)));
}

// Those that run come first, and the oldest first among them.
std::vector<JobInfo> JobsOf(const Node& node,
                            const std::function<bool(JobState, absl::Duration)>& is_wanted) {
  std::vector<JobInfo> jobs = node.tuner.Jobs(is_wanted);
  for (JobInfo& job : node.runs.Jobs()) {
    if (is_wanted(job.state, job.age)) jobs.push_back(std::move(job));
  }
  std::ranges::sort(jobs, {}, [](const JobInfo& job) {
    return std::tuple(job.state != JobState::kRunning, job.state, -job.age);
  });
  return jobs;
}

absl::Status DescribeCondemned(const Node& node, v1::GetStatusResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Condemnation> all, node.validator.CondemnationsInForce());
  for (const Outcome outcome : {Outcome::kWrong, Outcome::kFaulted, Outcome::kHung})
    (*response.mutable_condemned())[NameOf(outcome)] = 0;
  for (const Condemnation& one : all) {
    ++(*response.mutable_condemned())[NameOf(one.trial.outcome)];
    if (response.condemnations_size() == kMostShown) continue;
    v1::Condemnation& shown = *response.add_condemnations();
    shown.set_problem(one.problem.substr(0, kMostProblemBytes));
    shown.set_variant(one.trial.variant);
    shown.set_outcome(static_cast<v1::Outcome>(one.trial.outcome));
    shown.set_detail(AsUtf8(one.trial.detail.substr(0, kMostProblemBytes)));
  }
  return absl::OkStatus();
}

void DescribeWork(const Node& node, v1::GetStatusResponse& response) {
  Tuner::Counts counts = node.tuner.counts();
  response.set_tunings_queued(counts.tunings[JobState::kQueued] + counts.tunings[JobState::kHeld]);
  response.set_tunings_running(counts.tunings[JobState::kRunning] + node.functions.running());
  response.set_tunings_resting(counts.tunings[JobState::kResting]);
  response.set_tunings_finished(counts.finished + node.functions.finished());
  response.set_verifications(counts.verifications);
  response.set_workers(static_cast<int>(counts.workers));
  response.set_workers_lost(counts.workers_lost);
  for (const Outcome outcome :
       {Outcome::kUnbuilt, Outcome::kWrong, Outcome::kFaulted, Outcome::kHung})
    (*response.mutable_rejections())[NameOf(outcome)] = counts.rejections[outcome];
  for (const auto& [device, error] : counts.hardware_errors) {
    response.add_warnings(absl::StrCat(device, " has had a hardware error (", error,
                                       "); check it with nvidia-smi -q"));
  }
  const auto is_long = [](JobState state, absl::Duration age) {
    return state == JobState::kRunning && age >= kLong;
  };
  for (const JobInfo& job : JobsOf(node, is_long)) {
    if (response.long_jobs_size() < kMostShown) ToProto(job, *response.add_long_jobs());
  }
}

void DescribeFleet(const Node& node, v1::FleetStatus& fleet) {
  const Replica::Counts counts = node.fleet.counts();
  fleet.set_state(static_cast<v1::FleetState>(node.fleet.state()));
  fleet.set_server(AsUtf8(node.fleet_server));
  fleet.set_adopted(counts.adopted);
  fleet.set_published(counts.published);
  fleet.set_skipped(counts.skipped);
  fleet.set_unshared(counts.unshared);
}

std::vector<std::string> WarningsOf(const Node& node) {
  std::vector<std::string> warnings = node.inventory.warnings;
  if (node.options.saved == nullptr)  // Then it has nothing to keep.
    std::ranges::move(node.store->warnings(), std::back_inserter(warnings));
  if (const auto warning = node.binaries.warning()) warnings.push_back(*warning);
  if (const absl::Status trouble = node.fleet.trouble(); !trouble.ok())
    warnings.emplace_back(trouble.message());
  return warnings;
}

}  // namespace

absl::Status GetStatus(const Node& node, v1::GetStatusResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const int64_t decisions, node.store->Count());
  response.set_version(SKUD_VERSION);
  response.set_pid(getpid());
  response.set_address(AsUtf8(node.address));
  response.set_database(AsUtf8(node.options.database));
  response.set_frozen(node.is_frozen());
  response.set_on_demand(node.options.is_on_demand);
  if (const SavedPlans* const saved = node.options.saved.get()) {
    response.set_saved_file(saved->path());
    response.mutable_saved_differences()->Add(saved->differences().begin(),
                                              saved->differences().end());
  }
  response.set_metrics_address(node.metrics_address);
  response.set_uptime_s(absl::ToDoubleSeconds(absl::Now() - node.started));
  response.set_decisions(decisions);
  DescribeWork(node, response);
  const Planner::Counts served = node.planner.counts();
  for (const auto& [source, count] : served.plans)
    (*response.mutable_plans())[Name(source)] = count;
  response.set_misses(served.misses);
  response.set_buffer_bytes(node.buffers.total_bytes());
  response.set_open_devices(node.pool.open_count());
  DescribeFleet(node, *response.mutable_fleet());
  for (const std::string& warning : WarningsOf(node)) response.add_warnings(AsUtf8(warning));
  return DescribeCondemned(node, response);
}

absl::Status ListJobs(const Node& node, const Send<v1::ListJobsResponse>& send) {
  constexpr int kJobsPerMessage = 512;
  v1::ListJobsResponse response;
  for (const JobInfo& job : JobsOf(node, [](JobState, absl::Duration) { return true; })) {
    ToProto(job, *response.add_jobs());
    if (response.jobs_size() == kJobsPerMessage)
      SKUD_RETURN_IF_ERROR(send(std::exchange(response, {})));
  }
  return send(response);
}

absl::Status CancelJob(Node& node, const v1::CancelJobRequest& request) {
  if (!node.tuner.Cancel(request.id()) && !node.runs.Cancel(request.id()))
    return absl::NotFoundError(
        absl::StrCat("there is no job ", request.id(), "; it may have ended"));
  LogInfo("cancelled job ", request.id());
  return absl::OkStatus();
}

void ToProto(const DeviceInfo& info, v1::ListDevicesResponse::Device& device) {
  device.set_id(info.id);
  device.set_uuid(info.uuid);
  device.set_model(info.model);
  device.set_arch(Name(info.arch));
  device.set_processors(info.processors);
  device.set_memory_bytes(info.memory_bytes);
  device.set_driver(info.driver);
  device.set_compiler(info.compiler);
}

void ListDevices(const Node& node, v1::ListDevicesResponse& response) {
  for (const DeviceInfo& info : node.inventory.devices) ToProto(info, *response.add_devices());
}

void GetWorkload(const Node& node, v1::GetWorkloadResponse& response) {
  for (std::string& problem : node.asked.Problems()) response.add_problems(std::move(problem));
}

void ListOps(const Node& node, v1::ListOpsResponse& response) {
  const auto add = [&](const Op& op) {
    v1::ListOpsResponse::Op& listed = *response.add_ops();
    listed.set_name(op.name);
    listed.set_category(static_cast<v1::Category>(op.category));
    listed.set_op(op.number);
    listed.set_usage(op.signature.usage());
    listed.set_elements(op.elements.description);
    listed.set_meaning(op.meaning);
    listed.set_has_several_outputs(op.signature.has_several_outputs);
    for (const auto& [name, role, most] : op.signature.operands) {
      auto& operand = *listed.add_operands();
      operand.set_name(name);
      operand.set_role(static_cast<v1::ListOpsResponse::Operand::Role>(role));
    }
    for (const auto& [name, type, spelling, fallback] : op.signature.attributes) {
      auto& attribute = *listed.add_attributes();
      attribute.set_name(name);
      attribute.set_type(static_cast<v1::ListOpsResponse::Attribute::Type>(type));
      attribute.set_spelling(spelling);
      if (fallback) attribute.set_fallback(*fallback);
    }
  };
  for (const Op& op : AllOps()) add(op);
  for (const std::string& name : node.definitions.Names()) {
    if (const Definitions::Shared user = node.definitions.Find(name)) add(*user);
  }
}

}  // namespace skud
