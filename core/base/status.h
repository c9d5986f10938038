#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define SKUD_JOIN_TOKENS(a, b) a##b
#define SKUD_JOIN(a, b) SKUD_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `name` and `target` are declarations.
#define SKUD_RETURN_IF_ERROR(...) \
  SKUD_RETURN_IF_ERROR_AS(SKUD_JOIN(skud_status_, __COUNTER__), __VA_ARGS__)
#define SKUD_RETURN_IF_ERROR_AS(name, ...)                          \
  do {                                                              \
    if (absl::Status name = (__VA_ARGS__); !name.ok()) return name; \
  } while (false)

#define SKUD_ASSIGN_OR_RETURN(target, ...)                \
  auto SKUD_JOIN(skud_result_, __LINE__) = (__VA_ARGS__); \
  if (!SKUD_JOIN(skud_result_, __LINE__).ok()) {          \
    return SKUD_JOIN(skud_result_, __LINE__).status();    \
  }                                                       \
  target = *std::move(SKUD_JOIN(skud_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace skud {

// A bad request. The message should name the offending value.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The same status, with "context: " before its message.
inline absl::Status InContext(absl::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> InContext(absl::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return InContext(context, result.status());
}

}  // namespace skud
