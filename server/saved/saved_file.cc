#include "server/saved/saved_file.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "db/plan_set.h"

namespace skud {
namespace {

constexpr char kSavedMark[] = "skud saved plans ";
constexpr int kSavedVersion = 1;

JsonValue AsBinary(const std::string& bytes) {
  return JsonValue::binary({bytes.begin(), bytes.end()});
}

std::string BytesOf(const JsonValue& value) {
  return {value.get_binary().begin(), value.get_binary().end()};
}

JsonValue RowOf(const DeviceInfo& device) {
  return {{"model", device.model},
          {"arch", Name(device.arch)},
          {"cache_bytes", device.cache_bytes},
          {"compiler", device.compiler},
          {"options", device.host.options},
          {"vector_bytes", device.host.vector_bytes},
          {"vector_registers", device.host.vector_registers},
          {"has_bf16_dot", device.host.has_bf16_dot},
          {"has_int8_dot", device.host.has_int8_dot},
          {"has_kernels", device.has_host_kernels()}};
}

absl::StatusOr<DeviceInfo> DeviceIn(const JsonValue& row) {
  SKUD_ASSIGN_OR_RETURN(const Arch arch, ParseArch(row.at("arch").get<std::string>()));
  return DeviceInfo{.model = row.at("model"),
                    .arch = arch,
                    .cache_bytes = row.at("cache_bytes"),
                    .compiler = row.at("compiler"),
                    .host = {.options = row.at("options"),
                             .vector_bytes = row.at("vector_bytes"),
                             .vector_registers = row.at("vector_registers"),
                             .has_bf16_dot = row.at("has_bf16_dot"),
                             .has_int8_dot = row.at("has_int8_dot"),
                             .has_saved_kernels = row.at("has_kernels")}};
}

JsonValue RowOf(const OpSource& source) {
  JsonValue row{{"own_includes", source.own_includes}, {"all_includes", source.all_includes}};
  for (const auto& [path, text] : source.files)
    row["files"].push_back({{"path", AsBinary(path)}, {"text", AsBinary(text)}});
  return row;
}

OpSource DefinitionIn(const JsonValue& row) {
  OpSource source{{}, row.at("own_includes"), row.at("all_includes")};
  for (const JsonValue& file : row.at("files"))
    source.files.push_back({BytesOf(file.at("path")), BytesOf(file.at("text"))});
  return source;
}

absl::StatusOr<SavedFile> ContentsOf(const JsonValue& all) {
  SavedFile saved{all.at("release")};
  for (const JsonValue& row : all.at("devices")) {
    SKUD_ASSIGN_OR_RETURN(saved.devices.emplace_back(), DeviceIn(row));
  }
  if (saved.devices.empty() || saved.devices.back().is_gpu()) return Invalid("it names no CPU");
  for (const JsonValue& row : all.at("decisions")) {
    SKUD_ASSIGN_OR_RETURN(saved.decisions.emplace_back(), ReadForeignDecision(row));
  }
  for (const JsonValue& row : all.at("definitions")) saved.definitions.push_back(DefinitionIn(row));
  for (const JsonValue& row : all.at("kernels")) {
    const std::string name = row.at("name");
    // It becomes a file's name.
    if (name.empty() || name.find_first_not_of("0123456789abcdef") != std::string::npos)
      return Invalid(Quoted(name), " is not a kernel's name");
    saved.kernels[name] = std::make_shared<const std::string>(BytesOf(row.at("image")));
  }
  return saved;
}

}  // namespace

std::string FormatSavedFile(const SavedFile& saved) {
  JsonValue all{{"release", saved.release}};
  for (const char* list : {"devices", "decisions", "definitions", "kernels"})
    all[list] = JsonValue::array();
  for (const DeviceInfo& device : saved.devices) all["devices"].push_back(RowOf(device));
  for (const Decision& decision : saved.decisions)
    all["decisions"].push_back(ToPlanSetRow(decision));
  for (const OpSource& source : saved.definitions) all["definitions"].push_back(RowOf(source));
  for (const auto& [name, image] : saved.kernels)
    all["kernels"].push_back({{"name", name}, {"image", AsBinary(*image)}});
  std::string body;
  JsonValue::to_cbor(all, body);
  return absl::StrCat(kSavedMark, kSavedVersion, "\n", Sha256(body), "\n", body);
}

absl::StatusOr<SavedFile> ParseSavedFile(absl::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, kSavedMark)) {
    return Invalid("skud.save did not write it: it begins ", Quoted(bytes.substr(0, 32)));
  }
  const std::vector<absl::string_view> parts = absl::StrSplit(bytes, absl::MaxSplits('\n', 2));
  if (const int64_t version = ParseInteger(parts[0]).value_or(0); version > kSavedVersion)
    return Invalid("a newer skud wrote it, in format ", version, "; this one reads up to ",
                   kSavedVersion);
  if (parts.size() != 3 || parts[1] != Sha256(parts[2])) {
    return Invalid("it does not match its digest, so it was cut short, damaged, or copied as text");
  }
  return Guarded(
      [&] { return ContentsOf(JsonValue::from_cbor(parts[2].begin(), parts[2].end())); });
}

}  // namespace skud
