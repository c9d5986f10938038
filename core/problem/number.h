#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "skud/element.h"

namespace skud {

// Holds every i64 and every f64 exactly, so no scalar is rounded on its way to an element.
using Number = long double;

// One element's bits, little-endian and zero-extended.
using ElementBits = std::array<uint64_t, 2>;

// The bits of `value`: rounded to nearest for a float, exact for an integer, with no imaginary part
// for a complex. Empty if the element cannot hold it, as when a finite value rounds to infinity.
std::optional<ElementBits> Encode(Element element, Number value);

// The value of a bool, integer or float, or the real part of a complex.
Number Decode(Element element, const ElementBits& bits);

// Reads a decimal integer exactly, and anything else as an f64. InvalidArgument unless it is a
// number that `element` can hold.
absl::StatusOr<Number> ParseScalar(absl::string_view text, Element element);

// The limits of a float element.
struct FloatLimits {
  Number epsilon;  // The distance from 1 to the next value.
  Number smallest_normal;
  Number largest;
};
FloatLimits LimitsOf(Element element);

// What each half of a complex is, or else the element itself.
Element PartOf(Element element);

}  // namespace skud
