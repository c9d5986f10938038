#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "skud/status.h"

// Between Abseil's statuses, which the library uses, and its own, which its users see.

#define SKUD_PUBLISH_IF_ERROR(expression)                                    \
  do {                                                                       \
    if (const absl::Status& skud_status = (expression); !skud_status.ok()) { \
      return Publish(skud_status);                                           \
    }                                                                        \
  } while (false)

namespace skud {

inline Status Publish(const absl::Status& status) {
  if (status.ok()) return {};
  return {static_cast<StatusCode>(status.code()), std::string(status.message())};
}

template <typename T>
Result<T> Publish(absl::StatusOr<T> result) {
  if (!result.ok()) return Publish(result.status());
  return *std::move(result);
}

template <typename T>
absl::StatusOr<T> Adopt(Result<T> result) {
  if (result.ok()) return *std::move(result);
  return absl::Status(static_cast<absl::StatusCode>(result.status().code()),
                      result.status().message());
}

}  // namespace skud
