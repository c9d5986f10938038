#pragma once

#include <google/protobuf/message_lite.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace google::protobuf {
class DescriptorPool;
}  // namespace google::protobuf

// skud's own messages are generated without descriptors. Those go in a pool that a whole process
// shares, so a program could not have both libskud and its own skud.v1 stubs. This is what needs
// them.

namespace skud {

// skud.v1, in a pool of its own.
const google::protobuf::DescriptorPool& Schema();

// Adds it to the process's pool, where gRPC's reflection looks. Only for the daemon.
void PublishSchema();

// Protobuf's JSON mapping, with the field names of the .proto files and zero values printed.
std::string ToJson(const google::protobuf::MessageLite& message, bool indented);

// The same, and back, for the bytes of a message of the type with that full name.
std::string ToJson(const std::string& type, const std::string& bytes, bool indented);
absl::StatusOr<std::string> FromJson(const std::string& type, const std::string& json);

// The text, if it is UTF-8, as a message's strings must be. Otherwise it is escaped.
std::string AsUtf8(absl::string_view text);

}  // namespace skud
