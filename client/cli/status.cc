#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/common.h"
#include "client/cli/terminal.h"
#include "core/text.h"
#include "skud/sku.h"

namespace skud {
namespace {

std::string Describe(const v1::FleetStatus& fleet) {
  if (fleet.state() == v1::FLEET_STATE_OFF) return "none";
  const std::string state = absl::StrReplaceAll(
      absl::AsciiStrToLower(FleetState_Name(fleet.state())), {{"fleet_state_", ""}, {"_", "-"}});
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
  table.Add(
      {"tunings", absl::StrCat(status.tunings_finished(), " finished, ", status.tunings_running(),
                               " running, ", status.tunings_queued(), " queued",
                               status.frozen() ? " (frozen)" : "")});
  table.Add(
      {"workers", absl::StrCat(status.workers(), " running, ", status.workers_lost(), " lost")});
  table.Add({"buffers", FormatBytes(status.buffer_bytes())});
  table.Add({"fleet", Describe(status.fleet())});
  if (!status.metrics_address().empty())
    table.Add({"metrics", absl::StrCat("http://", status.metrics_address(), "/metrics")});
  for (const std::string& warning : status.warnings()) table.Add({"warning", warning});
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
