#include "proto/json.h"

#include <google/protobuf/util/json_util.h>

namespace skud {

std::string ToJson(const google::protobuf::Message& message, bool indented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  // It fails only for types that skud.v1 does not use, such as Any.
  return google::protobuf::util::MessageToJsonString(message, &json, options).ok() ? json : "";
}

}  // namespace skud
