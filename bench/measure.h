#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

// What the benchmarks share.

namespace skud {

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The mean of `count` calls.
template <typename Call>
double MicrosecondsPerCall(int count, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         count;
}

// Prints a figure that should be at most `target`, and fails if it is not.
inline absl::Status AtMost(const char* figure, double value, double target) {
  std::cout << absl::StreamFormat("%-52s %8.3f  (target %g: %s)\n", figure, value, target,
                                  value <= target ? "met" : "MISSED");
  return value <= target ? absl::OkStatus() : absl::OutOfRangeError("a target was missed");
}

// The exit status of a benchmark that takes one argument.
inline int Main(int argc, char** argv, const char* argument,
                absl::Status (*run)(const std::string&)) try {
  const absl::Status status =
      argc == 2 ? run(argv[1])
                : absl::InvalidArgumentError(absl::StrFormat("usage: %s %s", argv[0], argument));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

}  // namespace skud
