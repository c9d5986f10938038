#include "kernels/ops/ternary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/status.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/elementwise.h"

namespace skud {
namespace {

std::array<Number, 3> ReadNumbers(const Call& call, const Dims& at, const ReadElement& read) {
  std::array<Number, 3> numbers{};
  for (int i = 0; i < 3; ++i) numbers[i] = Decode(call.element, ReadBroadcast(call, i, at, read));
  return numbers;
}

// The scalar, rounded to the precision that the op computes in.
Number ScalarOf(const Call& call) {
  const Element math = MathElement(call.element);
  return Decode(math, Encode(math, call.attributes.value).value_or(ElementBits{}));
}

// x + scale * a * b, which wraps for integers.
Expected AddProduct(Element element, Number x, Number scale, Number a, Number b) {
  if (IsFloat(element)) {
    Number magnitude = 0;
    for (const Number step : {x, scale * a, scale * a * b}) {
      if (std::isfinite(step)) magnitude = std::max(magnitude, std::abs(step));
    }
    return {.value = static_cast<double>(x + scale * a * b),
            .magnitude = static_cast<double>(magnitude)};
  }
  const auto bits = [](Number n) { return static_cast<uint64_t>(static_cast<int64_t>(n)); };
  return {Wrapped(element, bits(x) + bits(scale) * bits(a) * bits(b))};
}

}  // namespace

absl::Status CheckBroadcast(AttributeReader& /*reader*/, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, BroadcastShape(call));
  return AddOutput(call, shape);
}

absl::Status CheckScaled(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.value,
                        reader.Scalar("value", MathElement(call.element), "1"));
  return CheckBroadcast(reader, call);
}

absl::Status CheckWhere(AttributeReader& reader, Call& call) {
  if (call.view(0).element != Element::kBool) {
    return Invalid("the condition is ", Name(call.view(0).element), ", not bool");
  }
  return CheckBroadcast(reader, call);
}

Expected ClampReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const auto [x, lo, hi] = ReadNumbers(call, at, read);
  const Number clamped = std::min(std::max(x, lo), hi);
  if (!IsFloat(call.element)) return {Encode(call.element, clamped).value_or(ElementBits{})};
  const bool has_nan = std::isnan(x) || std::isnan(lo) || std::isnan(hi);
  return {.value = has_nan ? std::nan("") : static_cast<double>(clamped)};
}

Expected FmaReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const auto [a, b, c] = ReadNumbers(call, at, read);
  return AddProduct(call.element, c, 1, a, b);
}

Expected AddcmulReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const auto [x, a, b] = ReadNumbers(call, at, read);
  return AddProduct(call.element, x, ScalarOf(call), a, b);
}

Expected AddcdivReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const auto [x, a, b] = ReadNumbers(call, at, read);
  return AddProduct(call.element, x, ScalarOf(call), a, 1 / b);
}

Expected WhereReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const bool condition = ReadBroadcast(call, 0, at, read)[0] != 0;
  return {ReadBroadcast(call, condition ? 1 : 2, at, read)};
}

}  // namespace skud
