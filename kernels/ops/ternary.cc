#include "kernels/ops/ternary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/status.h"
#include "kernels/ops/attribute_reader.h"

namespace skud {
namespace {

ElementBits ReadBroadcast(const Call& call, int operand, const Dims& at, const ReadElement& read) {
  const Dims& shape = call.view(operand).shape;
  Dims from(at.end() - std::ssize(shape), at.end());
  for (size_t d = 0; d < from.size(); ++d) from[d] %= shape[d];
  return read(operand, from);
}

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
  const uint64_t sum = bits(x) + bits(scale) * bits(a) * bits(b);
  return {{element == Element::kI32 ? static_cast<uint32_t>(sum) : sum, 0}};
}

}  // namespace

absl::Status CheckBroadcast(AttributeReader& /*reader*/, Call& call) {
  Dims shape;
  for (const Operand& operand : call.problem.operands) {
    const Dims so_far = shape;
    if (shape.size() < operand.shape.size()) {
      shape.insert(shape.begin(), operand.shape.size() - shape.size(), 1);
    }
    auto extent = shape.end() - operand.rank();
    for (const int64_t own : operand.shape) {
      if (*extent == 1) *extent = own;
      if (own != 1 && own != *extent) {
        return Invalid("shapes ", ShapeText(so_far), " and ", ShapeText(operand.shape),
                       " do not broadcast");
      }
      ++extent;
    }
  }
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
