#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace skud {

// One side of mutual TLS: the paths of its PEM files, or their contents.
struct Tls {
  std::string certificate;
  std::string key;
  std::string authority;  // Whose signature the other side's certificate must bear.
};

// The contents of the files that an address is to be used with, or none if it needs none. A path
// that is not stated is $SKUD_TLS_CERT, $SKUD_TLS_KEY or $SKUD_TLS_CA. A Unix socket uses none,
// loopback may, and any other address must: InvalidArgument if it lacks them, or if one is
// unreadable.
absl::StatusOr<std::optional<Tls>> LoadTls(const std::string& address, const Tls& stated);

}  // namespace skud
