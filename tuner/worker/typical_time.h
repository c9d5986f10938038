#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

namespace skud {

// The mean of the middle half of the samples, of which there must be one.
inline double TypicalTime(std::span<const double> samples_us) {
  std::vector<double> sorted(samples_us.begin(), samples_us.end());
  std::ranges::sort(sorted);
  const auto trimmed = (std::ssize(sorted) + 1) / 4;
  return std::reduce(sorted.begin() + trimmed, sorted.end() - trimmed) /
         static_cast<double>(std::ssize(sorted) - 2 * trimmed);
}

}  // namespace skud
