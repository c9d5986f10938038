#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/status.h"
#include "kernels/map/elementwise.h"
#include "kernels/map/ops.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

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

absl::Status CheckScaled(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.value, reader.Scalar("value", MathElement(call.element)));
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

}  // namespace

std::vector<Op> TernaryOps() {
  using enum Signature::Role;
  constexpr Category kTernary = Category::kTernaryElementwise;
  const Signature scaled{{{"x"}, {"a", kBroadcast}, {"b", kBroadcast}},
                         {attribute::Scalar("value", "1")}};
  // clang-format off
  return {
      {"clamp", kTernary, 0, {{{"x"}, {"lo", kBroadcast}, {"hi", kBroadcast}}},
       kNumbers, "min(max(x, lo), hi), or NaN if any is NaN.",
       CheckBroadcast, ClampReference, LowerBroadcast(Function::kClamp)},
      {"fma", kTernary, 1, {{{"a", kBroadcast}, {"b", kBroadcast}, {"c", kBroadcast}}},
       kNumbers, "a * b + c, rounded once.",
       CheckBroadcast, FmaReference, LowerBroadcast(Function::kFma)},
      {"addcmul", kTernary, 2, scaled,
       kNumbers, "x + value * a * b.",
       CheckScaled, AddcmulReference, LowerBroadcast(Function::kAddcmul)},
      {"addcdiv", kTernary, 3, scaled,
       kFloats, "x + value * a / b.",
       CheckScaled, AddcdivReference, LowerBroadcast(Function::kAddcdiv)},
      {"where", kTernary, 4, {{{"cond", kOwnElement}, {"a", kBroadcast}, {"b", kBroadcast}}},
       kBytes, "a where the bool cond is true, and else b.",
       CheckWhere, WhereReference, LowerBroadcast(Function::kWhere)},
  };
  // clang-format on
}

}  // namespace skud
