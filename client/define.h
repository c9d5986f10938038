#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "skud/v1/service.pb.h"

namespace skud {

// With the TOML file and its sources. A mistake in it is found here, with no daemon.
absl::StatusOr<v1::DefineRequest> DefineRequestFor(const std::string& toml_path);

}  // namespace skud
