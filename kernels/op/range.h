#pragma once

#include <cmath>

#include "absl/container/inlined_vector.h"
#include "core/problem/number.h"

namespace skud {

// All that a right computation of a value may give: the numbers from low to high, and perhaps NaN.
// It starts empty. Among its ends, -0 is below 0.
struct Range {
  Number low = INFINITY;
  Number high = -INFINITY;
  bool may_be_nan = false;

  static Range Of(Number value) { return Range().With(value); }
  static Range Anything() { return {-INFINITY, INFINITY, true}; }

  bool has_numbers() const { return low <= high; }
  bool is_wide() const { return low < high; }
  bool Contains(Number x) const { return std::isnan(x) ? may_be_nan : low <= x && x <= high; }

  Range With(Number value) const;
  Range With(const Range& other) const;

  // For a result whose sign is open if it is zero.
  Range WithEitherZero() const;

  // An infinite end stays as it is.
  Range Widened(Number slack) const;

  // What a cast to the element makes of it. Integers wrap if they come `from_integers`, and
  // otherwise saturate.
  Range CastTo(Element element, bool from_integers) const;

  // The values at which a function that turns only at zero is at its extremes.
  absl::InlinedVector<Number, 5> Corners() const;
};

}  // namespace skud
