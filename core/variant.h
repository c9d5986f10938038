#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace skud {

// The one variant of a problem that has nothing to write.
inline constexpr char kNothing[] = "nothing";

// A kernel family and its named parameters, written like "map/v16-u2-t256".
struct Variant {
  std::string family;
  std::vector<std::pair<std::string, int>> parameters;  // Names are lower-case letters.

  // The value of a parameter, or 0 if there is none.
  int Get(absl::string_view parameter) const;

  std::string name() const;

  // The order of parameters does not matter.
  friend bool operator==(const Variant& a, const Variant& b);
};

absl::StatusOr<Variant> ParseVariant(absl::string_view name);

}  // namespace skud
