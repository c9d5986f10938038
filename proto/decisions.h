#pragma once

#include <functional>

#include "core/plan/store.h"
#include "skud/v1/service.pb.h"

// Stored decisions on the wire, where each is a Plan with no device, tensors or steps.

namespace skud {

void ToProto(const Decision& decision, v1::Plan& proto);

// It has no measurements, and has not been verified here.
absl::StatusOr<Decision> ReadListedPlan(const v1::Plan& proto);

void ToProto(const Decision& decision, const Trial& trial, v1::Trial& proto);

absl::StatusOr<Filter> FromProto(const v1::Filter& proto);

using ListPage = std::function<absl::StatusOr<Page>(const PageRequest&)>;
using SendListing = std::function<absl::Status(const v1::ListResponse&)>;

// Sends every page's decisions. An error from `send` ends the listing.
absl::Status ListAsProtos(const ListPage& list, bool with_races, const SendListing& send);

}  // namespace skud
