#pragma once

#include <climits>

#include "client/cli/common.h"

namespace skud {

// From --category, --op and the like.
absl::StatusOr<v1::Filter> FilterOf(const Invocation& invocation);

// The decisions that match: the daemon's, its fleet's, or those of the file that --db names. It
// warns of any that are skipped. InvalidArgument, as soon as it is known, past `at_most`.
absl::StatusOr<v1::ListResponse> ListingOf(const Invocation& invocation, bool with_races = false,
                                           int at_most = INT_MAX);

}  // namespace skud
