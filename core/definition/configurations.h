#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/space.h"

namespace skud {

// Reads one parameter's values, each a number or one word, of which the first is the usual one.
// An error names the value.
absl::StatusOr<Space::Parameter> MakeParameter(std::string name,
                                               std::span<const std::string> texts);

// The legal configurations of a function's key.
struct Configurations {
  using Values = std::pair<std::string, std::vector<std::string>>;  // By a parameter's name.

  // Each is like "ROWS=4,method=fft".
  static absl::StatusOr<Configurations> OfList(std::span<const std::string> list);
  static absl::StatusOr<Configurations> OfGrid(std::span<const Values> parameters,
                                               std::span<const std::string> restrictions);

  Space space;
  std::vector<Point> guesses;  // The default, and then what would stand in for it. Never empty.
  double count = 0;            // Or more, if the space is large.
};

}  // namespace skud
