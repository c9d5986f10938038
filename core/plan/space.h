#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/plan/variant.h"

namespace skud {

// For each parameter, the place of its value.
using Point = std::vector<uint16_t>;

// The configurations of one kernel: each choice of its parameters' values that meets the
// restrictions. Only a small one is ever listed.
struct Space {
  // Up to this many choices, before restrictions, it is small.
  static constexpr double kMostListed = 1 << 14;

  // Drawing from a large space stops at the first effort, or at the second while it finds nothing.
  static constexpr int64_t kUsualEffort = 1 << 18;
  static constexpr int64_t kMostEffort = 1 << 22;

  struct Parameter {
    std::string name;
    std::vector<double> values;      // Numbers are in rising order.
    std::vector<std::string> texts;  // A macro's values as they are written; otherwise empty.
    uint16_t usual = 0;
  };

  struct Restriction {
    size_t reads;  // No parameter past this many.
    std::function<bool(const Point&)> holds;
    std::string text;
  };

  std::string family;
  std::vector<Parameter> parameters;
  std::vector<Restriction> restrictions;

  // Before restrictions.
  double size() const;
  bool is_small() const { return size() <= kMostListed; }

  // Each parameter at its usual value, which may not be allowed.
  Point Usual() const;

  // The first restriction that it breaks, or null.
  const Restriction* Broken(const Point& point) const;
  bool Allows(const Point& point) const { return Broken(point) == nullptr; }

  // All that are allowed, of a small space.
  std::vector<Point> List() const;

  // One try at a random point that is allowed. Each value is chosen among those that the earlier
  // ones leave, so tight restrictions cost little. It adds to `effort` the values that it tried.
  std::optional<Point> Draw(std::mt19937_64& random, int64_t& effort) const;

  // Up to `count` that are allowed, always the same: the usual point, and then others from all
  // over.
  std::vector<Point> Guesses(size_t count) const;

  // Those that are allowed, and differ in one parameter. Of many values it takes some.
  std::vector<Point> Neighbours(const Point& point) const;

  Variant VariantAt(const Point& point) const;

  // The point with the variant's values. A parameter that it lacks, or whose value the space
  // lacks, has its usual one.
  Point Nearest(const Variant& variant) const;

  // Empty unless the variant is one that the space allows.
  std::optional<Point> Find(const Variant& variant) const;
};

}  // namespace skud
