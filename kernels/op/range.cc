#include "kernels/op/range.h"

#include <algorithm>

#include "kernels/op/reference.h"

namespace skud {
namespace {

Number Rounded(Element element, Number x) {
  if (element == Element::kF64) return static_cast<double>(x);
  if (element == Element::kF32) return static_cast<float>(x);
  if (Bits(element) == 8) x = std::clamp(x, -LimitsOf(element).largest, LimitsOf(element).largest);
  const std::optional<ElementBits> bits = Encode(element, x);
  return bits ? Decode(element, *bits) : x * INFINITY;
}

bool IsBelow(Number a, Number b) { return a == b ? std::signbit(a) && !std::signbit(b) : a < b; }

}  // namespace

Range Range::With(Number value) const {
  if (std::isnan(value)) return {low, high, true};
  return With(Range{value, value});
}

Range Range::With(const Range& other) const {
  return {std::min(low, other.low, IsBelow), std::max(high, other.high, IsBelow),
          may_be_nan || other.may_be_nan};
}

Range Range::WithEitherZero() const { return Contains(0) ? With(-0.0L).With(0.0L) : *this; }

Range Range::Widened(Number slack) const {
  return {std::isinf(low) ? low : low - slack, std::isinf(high) ? high : high + slack, may_be_nan};
}

Range Range::CastTo(Element element, bool from_integers) const {
  if (IsFloat(element))
    return has_numbers() ? Range{Rounded(element, low), Rounded(element, high), may_be_nan} : *this;
  Range cast;
  if (element == Element::kBool) {
    for (const Number x : Corners()) cast = cast.With(x != 0 ? 1 : 0);
    return cast;
  }
  const Number count = std::ldexp(Number{1}, Bits(element));
  const Number least = IsSignedInt(element) ? -count / 2 : 0;
  const Range all{least, least + count - 1};
  if (!from_integers) {
    for (const Number x : Corners())
      cast = cast.With(std::isnan(x) ? 0 : std::clamp(std::trunc(x), all.low, all.high) + 0);
    return cast;
  }
  if (all.Contains(low) && all.Contains(high)) return *this;
  return is_wide() ? all : Of(Decode(element, Wrapped(element, static_cast<__int128_t>(low))));
}

absl::InlinedVector<Number, 5> Range::Corners() const {
  absl::InlinedVector<Number, 5> corners;
  if (has_numbers()) corners.push_back(low);
  if (IsBelow(low, high)) corners.push_back(high);
  for (const Number zero : {-0.0L, 0.0L}) {
    if (IsBelow(low, zero) && IsBelow(zero, high)) corners.push_back(zero);
  }
  if (may_be_nan) corners.push_back(NAN);
  return corners;
}

}  // namespace skud
