#pragma once

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "absl/status/status.h"

// Messages on a socket whose two ends take turns. Both calls block, and are false if the other end
// has gone.

namespace skud {

inline bool SendMessage(int socket, const google::protobuf::MessageLite& message) {
  return google::protobuf::util::SerializeDelimitedToFileDescriptor(message, socket);
}

inline bool ReceiveMessage(int socket, google::protobuf::MessageLite& message) {
  constexpr int kBlockBytes = 64 << 10;
  google::protobuf::io::FileInputStream input(socket, kBlockBytes);
  return google::protobuf::util::ParseDelimitedFromZeroCopyStream(&message, &input, nullptr);
}

// For a reply that has a code and a message.
absl::Status StatusOf(const auto& reply) {
  return {static_cast<absl::StatusCode>(reply.code()), reply.message()};
}

void SetStatus(const absl::Status& status, auto& reply) {
  reply.set_code(status.raw_code());
  reply.set_message(std::string(status.message()));
}

}  // namespace skud
