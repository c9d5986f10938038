#pragma once

#include <optional>
#include <string>
#include <utility>

namespace skud {

// gRPC's codes. These are the ones that skud gives.
enum class StatusCode : unsigned char {
  kOk = 0,
  kCancelled = 1,
  kInvalidArgument = 3,   // A bad request. Nothing has changed.
  kDeadlineExceeded = 4,  // Any tuning that the call began goes on.
  kNotFound = 5,          // Not tuned, with OnMiss::kFail; or a buffer lost in a daemon's restart.
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,  // Such as a variant that verification has rejected.
  kAborted = 10,
  kOutOfRange = 11,  // An index, at a launch.
  kInternal = 13,
  kUnavailable = 14,  // No daemon answers.
  kDataLoss = 15,     // A CUDA context is lost.
};

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::kOk; }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

// A value, or the reason that there is none. Asking a failed one for its value throws
// std::bad_optional_access.
template <typename T>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor, bugprone-unchecked-optional-access)
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return value_.value(); }
  const T& operator*() const& { return value_.value(); }
  T operator*() && { return std::move(value_).value(); }
  T* operator->() { return &value_.value(); }
  const T* operator->() const { return &value_.value(); }
  // NOLINTEND(google-explicit-constructor, bugprone-unchecked-optional-access)

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace skud
