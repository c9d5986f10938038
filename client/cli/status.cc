#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/common.h"
#include "client/cli/terminal.h"
#include "core/base/text.h"
#include "core/plan/decision.h"
#include "skud/sku.h"

namespace skud {
namespace {

// Such as "read-only" for FLEET_STATE_READ_ONLY.
std::string Spelt(const std::string& enumerator, const char* prefix) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(enumerator), {{prefix, ""}, {"_", "-"}});
}

std::string FormatAge(double seconds) {
  return absl::FormatDuration(absl::Trunc(
      absl::Seconds(seconds), seconds < 10 ? absl::Milliseconds(100) : absl::Seconds(1)));
}

std::string KindOf(const v1::Job& job) { return Spelt(JobKind_Name(job.kind()), "job_kind_"); }

void AddTrouble(const v1::GetStatusResponse& status, Table& table) {
  for (const v1::Job& job : status.long_jobs()) {
    table.Add(
        {"long job", absl::StrCat(job.id(), ": ", KindOf(job), " of ", Shortened(job.problem()),
                                  " on ", job.device(), ", for ", FormatAge(job.age_s()))});
  }
  int64_t unshown = -status.condemnations_size();
  for (const auto& entry : status.condemned()) unshown += entry.second;
  for (const v1::Condemnation& one : status.condemnations()) {
    table.Add({"condemned",
               absl::StrCat(one.variant(), " as ", NameOf(static_cast<Outcome>(one.outcome())),
                            ", for ", Shortened(one.problem()))});
  }
  if (unshown > 0) table.Add({"condemned", absl::StrCat("and ", unshown, " more")});
  for (const std::string& warning : status.warnings()) table.Add({"warning", warning});
}

std::string Describe(const v1::FleetStatus& fleet) {
  if (fleet.state() == v1::FLEET_STATE_OFF) return "none";
  const std::string state = Spelt(FleetState_Name(fleet.state()), "fleet_state_");
  return absl::StrCat(fleet.server(), ", ", state, "; ", fleet.adopted(), " adopted, ",
                      fleet.published(), " published, ", fleet.skipped(), " skipped, ",
                      fleet.unshared(), " not yet shared");
}

}  // namespace

absl::Status StatusCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::GetStatusResponse status,
                        Ask(invocation, &Connection::Stub::GetStatus));
  if (PrintedJson(invocation, status)) return absl::OkStatus();
  Table table({"", ""});
  table.Add({"daemon", absl::StrCat("skud ", status.version(), ", pid ", status.pid(), ", up ",
                                    absl::FormatDuration(
                                        absl::Seconds(static_cast<int64_t>(status.uptime_s()))))});
  table.Add({"address", status.address()});
  table.Add({"database", status.database().empty() ? "(memory)" : status.database()});
  table.Add({"decisions", absl::StrCat(status.decisions())});
  table.Add({"tunings", absl::StrCat(status.tunings_finished(), " finished, ",
                                     status.tunings_running(), " running, ",
                                     status.tunings_queued(), " queued, ", status.tunings_resting(),
                                     " to retry", status.frozen() ? " (frozen)" : "")});
  table.Add({"verifying", absl::StrCat(status.verifications())});
  table.Add(
      {"workers", absl::StrCat(status.workers(), " running, ", status.workers_lost(), " lost")});
  table.Add({"buffers", FormatBytes(status.buffer_bytes())});
  table.Add({"fleet", Describe(status.fleet())});
  if (!status.metrics_address().empty())
    table.Add({"metrics", absl::StrCat("http://", status.metrics_address(), "/metrics")});
  AddTrouble(status, table);
  table.Print();
  return absl::OkStatus();
}

absl::Status QueueCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  for (const uint64_t id : invocation.jobs) {
    v1::CancelJobRequest request;
    request.set_id(id);
    SKUD_RETURN_IF_ERROR(connection->CallOnce(&Connection::Stub::CancelJob, request).status());
    if (!invocation.json) std::cout << "cancelled job " << id << "\n";
  }
  if (!invocation.jobs.empty() && !invocation.json) return absl::OkStatus();
  v1::ListJobsResponse all;
  SKUD_RETURN_IF_ERROR(connection->Read(&Connection::Stub::ListJobs, v1::ListJobsRequest(), {},
                                        [&](const v1::ListJobsResponse& part) {
                                          all.MergeFrom(part);
                                          return absl::OkStatus();
                                        }));
  if (PrintedJson(invocation, all)) return absl::OkStatus();
  Table table({">JOB", "KIND", "STATE", ">FOR", ">WAITERS", "DEVICE", "PROBLEM", "NOTE"});
  for (const v1::Job& job : all.jobs()) {
    table.Add({absl::StrCat(job.id()), KindOf(job), Spelt(JobState_Name(job.state()), "job_state_"),
               FormatAge(job.age_s()), absl::StrCat(job.waiters()), job.device(),
               Shortened(job.problem()), Shortened(job.note())});
  }
  table.Print();
  return absl::OkStatus();
}

absl::Status DevicesCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ListDevicesResponse response,
                        Ask(invocation, &Connection::Stub::ListDevices));
  if (PrintedJson(invocation, response)) return absl::OkStatus();
  Table table({"DEVICE", "MODEL", "ARCH", ">MEMORY", "COMPILER", "DRIVER", "UUID"});
  for (const auto& device : response.devices()) {
    table.Add({device.id(), device.model(), device.arch(), FormatBytes(device.memory_bytes()),
               device.compiler(), device.driver(), device.uuid()});
  }
  table.Print();
  return absl::OkStatus();
}

absl::Status OpsCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ListOpsResponse response,
                        Ask(invocation, &Connection::Stub::ListOps));
  if (PrintedJson(invocation, response)) return absl::OkStatus();
  Table table({"OP", "CATEGORY", ">NUMBER", "ELEMENTS", "OPERANDS AND ATTRIBUTES"});
  for (const auto& op : response.ops()) {
    table.Add({op.name(), Name(static_cast<Category>(op.category())), absl::StrCat(op.op()),
               op.elements(), op.usage()});
  }
  table.Print();
  return absl::OkStatus();
}

}  // namespace skud
