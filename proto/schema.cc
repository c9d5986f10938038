#include "proto/schema.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <list>
#include <string_view>

#include <google/protobuf/descriptor.pb.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace skud {

// A FileDescriptorSet, with each file after those that it imports. The build generates it.
std::string_view EncodedSchema();

namespace {

namespace protobuf = google::protobuf;

constexpr char kTypePrefix[] = "skud";

protobuf::FileDescriptorSet Files() {
  protobuf::FileDescriptorSet files;
  files.ParseFromString(std::string(EncodedSchema()));
  return files;
}

protobuf::util::TypeResolver* Types() {
  static auto* const types =
      protobuf::util::NewTypeResolverForDescriptorPool(kTypePrefix, &Schema());
  return types;
}

}  // namespace

// What these keep is never destroyed, since a client's threads may outlive main().
const protobuf::DescriptorPool& Schema() {
  static const auto* const schema = [] {
    auto* const pool = new protobuf::DescriptorPool;
    const protobuf::FileDescriptorSet files = Files();
    for (const auto& file : files.file()) pool->BuildFile(file);
    return pool;
  }();
  return *schema;
}

void PublishSchema() {
  static auto& encoded = *new std::list<std::string>;
  const protobuf::FileDescriptorSet files = Files();
  for (const auto& file : files.file()) {
    const std::string& bytes = encoded.emplace_back(file.SerializeAsString());
    protobuf::DescriptorPool::InternalAddGeneratedFile(bytes.data(),
                                                       static_cast<int>(bytes.size()));
  }
}

std::string ToJson(const protobuf::MessageLite& message, bool indented) {
  return ToJson(message.GetTypeName(), message.SerializeAsString(), indented);
}

absl::StatusOr<std::string> FromJson(const std::string& type, const std::string& json) {
  std::string bytes;
  const auto status = protobuf::util::JsonToBinaryString(
      Types(), absl::StrCat(kTypePrefix, "/", type), json, &bytes);
  if (status.ok()) return bytes;
  return absl::InvalidArgumentError(
      absl::StrCat("it is not a ", type, ": ", std::string(status.message())));
}

std::string ToJson(const std::string& type, const std::string& bytes, bool indented) {
  protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  // It fails only for types that skud.v1 does not use, such as Any.
  return protobuf::util::BinaryToJsonString(Types(), absl::StrCat(kTypePrefix, "/", type), bytes,
                                            &json, options)
                 .ok()
             ? json
             : "";
}

std::string AsUtf8(absl::string_view text) {
  return protobuf::internal::IsStructurallyValidUTF8(text.data(), static_cast<int>(text.size()))
             ? std::string(text)
             : absl::CHexEscape(text);
}

}  // namespace skud
