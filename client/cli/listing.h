#pragma once

#include <functional>

#include "client/cli/common.h"

namespace skud {

// From --category, --op, --fleet and the like.
absl::StatusOr<v1::ListRequest> ListRequestOf(const Invocation& invocation);

// Hands `receive` the decisions that match, a part at a time: the daemon's, its fleet's, or those
// of the file that --db names. It warns of any that are skipped, and gives their number.
absl::StatusOr<int> ReadListing(
    const Invocation& invocation, const v1::ListRequest& request,
    const std::function<absl::Status(const v1::ListResponse&)>& receive);

}  // namespace skud
