#pragma once

#include <functional>

#include "server/rpc/node.h"
#include "skud/v1/service.pb.h"

// The Upload and Download calls, without gRPC. See service.proto.

namespace skud {

// `read` gives the stream's next message, or false at its end.
absl::Status Upload(Node& node, const Deadline& deadline,
                    const std::function<bool(v1::UploadRequest&)>& read);

absl::Status Download(Node& node, const v1::DownloadRequest& request, const Deadline& deadline,
                      const std::function<absl::Status(const v1::DownloadResponse&)>& send);

}  // namespace skud
