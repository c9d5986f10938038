#include "server/rpc/transfers.h"

#include <algorithm>

#include "core/base/status.h"
#include "proto/conversions.h"

namespace skud {
namespace {

absl::StatusOr<std::shared_ptr<DeviceBuffer>> BufferOf(Node& node, const v1::BufferRange& range) {
  SKUD_ASSIGN_OR_RETURN(auto buffer, node.buffers.Find(range.session(), range.buffer()));
  if (range.offset() < 0 || range.bytes() < 0 || range.bytes() > buffer->bytes - range.offset()) {
    return Invalid(range.bytes(), " bytes at offset ", range.offset(), " lie outside a buffer of ",
                   buffer->bytes);
  }
  return buffer;
}

}  // namespace

absl::Status Upload(Node& node, const Deadline& deadline,
                    const std::function<bool(v1::UploadRequest&)>& read) {
  v1::UploadRequest request;
  if (!read(request)) return Invalid("the upload names no range");
  const v1::BufferRange range = request.range();
  SKUD_ASSIGN_OR_RETURN(const auto buffer, BufferOf(node, range));
  int64_t done = 0;
  for (bool more = true; more; more = read(request)) {
    if (std::ssize(request.data()) > range.bytes() - done)
      return Invalid("the upload runs past its ", range.bytes(), " bytes");
    SKUD_RETURN_IF_ERROR(
        node.pool.Use(*buffer->device, {range.session(), deadline.check}, [&](Runner& device) {
          return device.Upload(buffer->memory.get() + range.offset() + done, request.data());
        }));
    done += std::ssize(request.data());
  }
  return done == range.bytes()
             ? absl::OkStatus()
             : Invalid("the upload ended after ", done, " of ", range.bytes(), " bytes");
}

absl::Status Download(Node& node, const v1::DownloadRequest& request, const Deadline& deadline,
                      const std::function<absl::Status(const v1::DownloadResponse&)>& send) {
  const v1::BufferRange& range = request.range();
  SKUD_ASSIGN_OR_RETURN(const auto buffer, BufferOf(node, range));
  for (int64_t done = 0; done < range.bytes(); done += kChunkBytes) {
    v1::DownloadResponse response;
    SKUD_RETURN_IF_ERROR(node.pool.Use(
        *buffer->device, {range.session(), deadline.check}, [&](Runner& device) -> absl::Status {
          SKUD_ASSIGN_OR_RETURN(*response.mutable_data(),
                                device.Download(buffer->memory.get() + range.offset() + done,
                                                std::min(kChunkBytes, range.bytes() - done)));
          return absl::OkStatus();
        }));
    SKUD_RETURN_IF_ERROR(send(response));
  }
  return absl::OkStatus();
}

}  // namespace skud
