#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace skud {

// Protobuf's JSON mapping, with the .proto field names and with zero values printed.
std::string ToJson(const google::protobuf::Message& message, bool indented);

}  // namespace skud
