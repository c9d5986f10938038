#include <filesystem>
#include <iostream>

#include "client/cli/common.h"
#include "client/cli/terminal.h"
#include "core/text.h"
#include "db/sqlite_store.h"
#include "proto/conversions.h"

namespace skud {
namespace {

absl::StatusOr<v1::Filter> FilterOf(const Invocation& invocation) {
  v1::Filter filter;
  filter.set_category(invocation.category);
  filter.set_op(invocation.op);
  filter.set_element(invocation.element);
  filter.set_arch(invocation.arch);
  filter.set_backend(invocation.backend);
  SKUD_RETURN_IF_ERROR(CheckAscii(invocation.op));
  SKUD_RETURN_IF_ERROR(FromProto(filter).status());
  return filter;
}

absl::Status ListFile(const std::string& path, const v1::Filter& message,
                      const std::function<absl::Status(const v1::ListResponse&)>& receive) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, FromProto(message));
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return Invalid("there is no such file");
  const auto store = SqliteStore::OpenForReading(path);
  const absl::Status status = store.ok() ? ListAsProtos(**store, filter, receive) : store.status();
  return absl::IsDataLoss(status) ? Invalid(status.message()) : status;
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
                               " running, ", status.tunings_queued(), " queued")});
  table.Add(
      {"workers", absl::StrCat(status.workers(), " running, ", status.workers_lost(), " lost")});
  table.Add({"buffers", FormatBytes(status.buffer_bytes())});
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

absl::Status ListCommand(const Invocation& invocation) {
  v1::ListRequest request;
  SKUD_ASSIGN_OR_RETURN(*request.mutable_filter(), FilterOf(invocation));
  v1::ListResponse all;
  const auto receive = [&](const v1::ListResponse& part) {
    all.mutable_plans()->MergeFrom(part.plans());
    all.set_skipped(all.skipped() + part.skipped());
    return absl::OkStatus();
  };
  if (invocation.database.empty()) {
    SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
    SKUD_RETURN_IF_ERROR(connection->Read(&Connection::Stub::List, request, {}, receive));
  } else {
    SKUD_RETURN_IF_ERROR(
        InContext(invocation.database, ListFile(invocation.database, request.filter(), receive)));
  }
  PrintPlans(invocation, all);
  if (all.skipped() > 0)
    PrintWarning(
        absl::StrCat("rows skipped, since this release cannot read them: ", all.skipped()));
  return absl::OkStatus();
}

absl::Status ForgetCommand(const Invocation& invocation) {
  v1::ForgetRequest request;
  request.set_all(invocation.all);
  SKUD_ASSIGN_OR_RETURN(*request.mutable_filter(), FilterOf(invocation));
  if (!invocation.words.empty()) {
    SKUD_ASSIGN_OR_RETURN(const v1::ProblemRequest problem, ProblemOf(invocation));
    SKUD_ASSIGN_OR_RETURN(const v1::DescribeResponse described,
                          Ask(invocation, &Connection::Stub::Describe, problem));
    request.mutable_filter()->set_key(described.key());
  }
  SKUD_ASSIGN_OR_RETURN(const v1::ForgetResponse response,
                        Ask(invocation, &Connection::Stub::Forget, request));
  if (!PrintedJson(invocation, response)) {
    std::cout << "forgot " << response.forgotten()
              << (response.forgotten() == 1 ? " decision\n" : " decisions\n");
  }
  return absl::OkStatus();
}

}  // namespace skud
