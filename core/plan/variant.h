#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace skud {

// The one variant of a problem that has nothing to write.
inline constexpr char kNothing[] = "nothing";

// A kernel family and its named parameters, written like "map/v16-u2-t256". A user's kernel has
// macros instead, written like "user/ROWS=4,T=float".
struct Variant {
  std::string family;
  std::vector<std::pair<std::string, int>> parameters;  // Names are lower-case letters.
  std::vector<std::pair<std::string, std::string>> macros;

  // The value of a parameter, or 0 if there is none.
  int Get(absl::string_view parameter) const;

  // With another value for a parameter that it has.
  Variant With(absl::string_view parameter, int value) const;

  std::string name() const;

  // Its parameters or macros, with their values as text.
  std::vector<std::pair<std::string, std::string>> settings() const;

  // The order of parameters does not matter.
  friend bool operator==(const Variant& a, const Variant& b);
};

// As C has them.
bool IsIdentifier(absl::string_view text);

// Whether it is a number or a name, and so can be a macro's value.
bool IsMacroValue(absl::string_view text);

absl::StatusOr<Variant> ParseVariant(absl::string_view name);

}  // namespace skud
