#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/common.h"
#include "client/define.h"

namespace skud {
namespace {

constexpr size_t kShownDigits = 12;

std::string FormatChoices(double choices) {
  return choices > 0 ? absl::StrFormat("%.9g", choices) : "-";
}

void PrintTable(const v1::ListDefinitionsResponse& listing, size_t digits) {
  Table table({"OP", "SHA-256", ">CPU CHOICES", ">CUDA CHOICES", "OPERANDS AND OUTPUTS"});
  for (const v1::Definition& one : listing.definitions()) {
    table.Add({one.name(), one.sha256().substr(0, digits), FormatChoices(one.cpu_choices()),
               FormatChoices(one.cuda_choices()), one.usage()});
  }
  table.Print();
}

void PrintFile(const v1::SourceFile& file) {
  std::cout << "\n==> " << Printable(file.path()) << " <==\n";
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(file.text(), "\n"), '\n'))
    std::cout << Printable(absl::StrReplaceAll(line, {{"\t", "    "}})) << "\n";
}

}  // namespace

absl::Status DefineCommand(const Invocation& invocation) {
  std::vector<v1::DefineRequest> requests;
  for (const std::string& path : invocation.words) {
    SKUD_ASSIGN_OR_RETURN(requests.emplace_back(), DefineRequestFor(path));
  }
  v1::ListDefinitionsResponse all;
  for (const v1::DefineRequest& request : requests) {
    SKUD_ASSIGN_OR_RETURN(const v1::DefineResponse response,
                          Ask(invocation, &Connection::Stub::Define, request));
    const v1::Definition& defined = *all.add_definitions() = response.definition();
    if (!response.warning().empty()) PrintWarning(response.warning());
    if (invocation.json) continue;
    const std::string& previous = response.previous_sha256();
    std::cout << Printable(absl::StrCat(previous.empty()               ? "defined "
                                        : previous == defined.sha256() ? "kept "
                                                                       : "replaced ",
                                        defined.name(), " (",
                                        defined.sha256().substr(0, kShownDigits),
                                        "): ", defined.usage()))
              << "\n";
  }
  PrintedJson(invocation, all);
  return absl::OkStatus();
}

absl::Status DefinitionsCommand(const Invocation& invocation) {
  SKUD_RETURN_IF_ERROR(CheckAscii(invocation.op));
  v1::ListDefinitionsRequest request;
  request.set_name(invocation.op);
  SKUD_ASSIGN_OR_RETURN(const v1::ListDefinitionsResponse listing,
                        Ask(invocation, &Connection::Stub::ListDefinitions, request));
  if (PrintedJson(invocation, listing)) return absl::OkStatus();
  PrintTable(listing, invocation.op.empty() ? kShownDigits : std::string::npos);
  for (const v1::Definition& one : listing.definitions()) {
    for (const v1::SourceFile& file : one.files()) PrintFile(file);
  }
  return absl::OkStatus();
}

absl::Status UndefineCommand(const Invocation& invocation) {
  SKUD_RETURN_IF_ERROR(CheckAscii(invocation.op));
  v1::UndefineRequest request;
  request.set_name(invocation.op);
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  SKUD_ASSIGN_OR_RETURN(const v1::UndefineResponse response,
                        connection->CallOnce(&Connection::Stub::Undefine, request));
  if (!PrintedJson(invocation, response))
    std::cout << "removed " << Printable(invocation.op) << "\n";
  return absl::OkStatus();
}

}  // namespace skud
