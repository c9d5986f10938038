#include "core/problem/number.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

constexpr uint64_t LowBits(int count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;

  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t infinity() const { return LowBits(exponent_bits) << fraction_bits; }
  uint64_t largest() const { return has_infinity ? infinity() - 1 : sign() - 2; }
  uint64_t nan() const {
    return has_infinity ? infinity() | uint64_t{1} << (fraction_bits - 1) : sign() - 1;
  }
};

// Empty for bool and the integers.
std::optional<FloatFormat> FormatOf(Element element) {
  using enum Element;
  switch (element) {
    case kFp8E4M3:
      return FloatFormat{4, 3, false};
    case kFp8E5M2:
      return FloatFormat{5, 2};
    case kF16:
      return FloatFormat{5, 10};
    case kBf16:
      return FloatFormat{8, 7};
    case kF32:
    case kC64:
      return FloatFormat{8, 23};
    case kF64:
    case kC128:
      return FloatFormat{11, 52};
    default:
      return std::nullopt;
  }
}

std::optional<uint64_t> EncodeFloat(const FloatFormat& format, Number value) {
  if (std::isnan(value)) return format.nan();
  const uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) {
    return format.has_infinity ? std::optional(sign | format.infinity()) : std::nullopt;
  }
  const int exponent = std::max(std::ilogb(value), format.min_exponent());
  if (exponent - format.min_exponent() >= 1 << format.exponent_bits) return std::nullopt;
  // Adding the significand, leading one and all, lets a round-up carry into the exponent.
  const auto significand = static_cast<uint64_t>(
      std::rint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const uint64_t bits =
      (static_cast<uint64_t>(exponent - format.min_exponent()) << format.fraction_bits) +
      significand;
  if (bits > format.largest()) return std::nullopt;
  return sign | bits;
}

Number DecodeFloat(const FloatFormat& format, uint64_t bits) {
  const uint64_t magnitude = bits & (format.sign() - 1);
  Number value = std::numeric_limits<Number>::quiet_NaN();
  if (magnitude <= format.largest()) {
    const int field = static_cast<int>(magnitude >> format.fraction_bits);
    const uint64_t leading = field == 0 ? 0 : uint64_t{1} << format.fraction_bits;
    value = std::ldexp(static_cast<Number>(leading | (magnitude & LowBits(format.fraction_bits))),
                       std::max(field - 1, 0) + format.min_exponent() - format.fraction_bits);
  } else if (format.has_infinity && magnitude == format.infinity()) {
    value = std::numeric_limits<Number>::infinity();
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

std::optional<uint64_t> EncodeInteger(Element element, Number value) {
  const int width = element == Element::kBool ? 1 : Bits(element);
  const Number lowest = IsSignedInt(element) ? -std::ldexp(Number{1}, width - 1) : 0;
  const Number end = lowest + std::ldexp(Number{1}, width);
  if (value != std::floor(value) || value < lowest || value >= end) return std::nullopt;
  return static_cast<uint64_t>(static_cast<int64_t>(value)) & LowBits(width);
}

}  // namespace

std::optional<ElementBits> Encode(Element element, Number value) {
  const std::optional<FloatFormat> format = FormatOf(element);
  const std::optional<uint64_t> bits =
      format ? EncodeFloat(*format, value) : EncodeInteger(element, value);
  if (!bits) return std::nullopt;
  return ElementBits{*bits, 0};
}

Number Decode(Element element, const ElementBits& bits) {
  if (const std::optional<FloatFormat> format = FormatOf(element)) {
    return DecodeFloat(*format, bits[0]);
  }
  if (!IsSignedInt(element)) return static_cast<Number>(bits[0]);
  const int unused = 64 - Bits(element);
  return static_cast<Number>(static_cast<int64_t>(bits[0] << unused) >> unused);
}

absl::StatusOr<Number> ParseScalar(absl::string_view text, Element element) {
  int64_t integer = 0;
  double real = 0;
  const std::string lower = absl::AsciiStrToLower(text);
  if (!absl::SimpleAtod(text, &real) || absl::StrContains(lower, 'x'))
    return Invalid(Quoted(text), " is not a decimal number");
  // Zero goes the way of the reals, which keep the sign of "-0".
  const bool is_exact = absl::SimpleAtoi(text, &integer) && integer != 0;
  const Number value = is_exact ? static_cast<Number>(integer) : real;
  const bool overflowed = std::isinf(real) && !absl::StrContains(lower, "inf");
  const bool lost_digits = !is_exact && !FormatOf(element) && std::abs(real) >= 0x1p53;
  if (overflowed || lost_digits || !Encode(element, value)) {
    return Invalid(Quoted(text), " does not fit ", Name(element));
  }
  return value;
}

FloatLimits LimitsOf(Element element) {
  const FloatFormat format = FormatOf(element).value_or(FloatFormat{11, 52});
  return {.epsilon = std::ldexp(Number{1}, -format.fraction_bits),
          .smallest_normal = std::ldexp(Number{1}, format.min_exponent()),
          .largest = DecodeFloat(format, format.largest())};
}

Element PartOf(Element element) {
  if (element == Element::kC64) return Element::kF32;
  return element == Element::kC128 ? Element::kF64 : element;
}

}  // namespace skud
