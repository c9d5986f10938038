#include "kernels/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/names.h"
#include "kernels/lowering/lower.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/element_sets.h"
#include "kernels/ops/ternary.h"

namespace skud {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Relu(double x) { return x < 0 ? 0 : x; }
double Gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }

absl::Status CheckCompare(AttributeReader& /*reader*/, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, BroadcastShape(call));
  return AddOutput(call, shape, Element::kBool);
}

absl::Status CheckCast(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const std::string name, reader.Text("to"));
  SKUD_ASSIGN_OR_RETURN(const Element to, ParseElement(name));
  if (!kReals.contains(to))
    return Invalid("does not give ", Name(to), ", only ", kReals.description);
  call.aux_element = to;
  return AddOutput(call, call.view(0).shape, to);
}

absl::Status CheckGated(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.dim, reader.Dim("dim", call.view(0).rank(), "-1"));
  Dims shape = call.view(0).shape;
  int64_t& extent = shape[call.attributes.dim];
  if (extent % 2 != 0)
    return Invalid("extent ", extent, " of dim ", call.attributes.dim, " is odd");
  extent /= 2;
  return AddOutput(call, shape);
}

Expected FormulaReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  const auto operand = [&](int i) {
    return Decode(call.element, ReadBroadcast(call, i, at, read));
  };
  Number a = 0;
  Number b = 0;
  if (call.op->category == Category::kGatedActivation) {
    Dims gate = at;
    gate[call.attributes.dim] += call.view(slot).shape[call.attributes.dim];
    a = Decode(call.element, read(0, at));
    b = Decode(call.element, read(0, gate));
  } else {
    a = operand(0);
    b = operand(call.operand_count() - 1);
  }
  if (!IsFloat(call.element))
    return {Wrapped(call.view(slot).element,
                    call.op->formula.integer(static_cast<int64_t>(a), static_cast<int64_t>(b)))};
  const double value = call.op->formula.real(static_cast<double>(a), static_cast<double>(b));
  if (call.view(slot).element == Element::kBool) return {{value != 0 ? 1U : 0U, 0}};
  // A library function is good to a few ulps, and an activation's 1 + f(x) loses ulps of its
  // inputs.
  const bool is_activation =
      call.op->category == Category::kGatedActivation || call.op->number >= 100;
  return {.value = value,
          .magnitude = 2 * FiniteMagnitude(value) +
                       (is_activation ? FiniteMagnitude(static_cast<double>(a * b)) : 0)};
}

Expected CastReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  const Element to = call.view(slot).element;
  const Number x = Decode(call.element, read(0, at));
  if (to == Element::kBool) return {{x != 0 ? 1U : 0U, 0}};
  if (IsFloat(to)) {
    const Number largest = Bits(to) == 8 ? LimitsOf(to).largest : INFINITY;
    if (const auto bits = Encode(to, std::clamp(x, -largest, largest)); bits && !std::isnan(x))
      return {*bits};
    return {.value = static_cast<double>(x)};
  }
  if (!IsFloat(call.element)) return {Wrapped(to, static_cast<int64_t>(x))};
  const Number lowest = IsSignedInt(to) ? -std::ldexp(Number{1}, Bits(to) - 1) : 0;
  const Number held = std::isnan(x) ? 0
                                    : std::clamp(std::trunc(x), lowest,
                                                 lowest + std::ldexp(Number{1}, Bits(to)) - 1);
  return {Wrapped(to, static_cast<int64_t>(held))};
}

// An op whose reference is its formula.
template <Function kFunction>
constexpr Op OfFormula(const char* name, Category category, uint16_t number, const char* usage,
                       int operands, CheckFunction* check, Formula formula) {
  return {name,
          category,
          number,
          usage,
          formula.integer != nullptr ? kNumbers : kFloats,
          operands,
          operands,
          kNoAux,
          check,
          FormulaReference,
          LowerElementwise<kFunction>,
          formula,
          kFunction};
}

template <Function kFunction>
constexpr Op Unary(const char* name, uint16_t number, Formula formula) {
  return OfFormula<kFunction>(name, Category::kUnaryElementwise, number, "x", 1, CheckBroadcast,
                              formula);
}

template <Function kFunction>
constexpr Op Binary(const char* name, uint16_t number, Formula formula,
                    CheckFunction* check = CheckBroadcast) {
  return OfFormula<kFunction>(name, Category::kBinaryElementwise, number, "a b", 2, check, formula);
}

template <Function kFunction>
constexpr Op Gated(const char* name, uint16_t number, Formula formula) {
  return OfFormula<kFunction>(name, Category::kGatedActivation, number, "x [dim=-1]", 1, CheckGated,
                              formula);
}

// A formula of a, or of a and b: for floats alone, or for integers too.
#define SKUD_REAL(...)                                                        \
  Formula {                                                                   \
    [](double a, [[maybe_unused]] double b) -> double { return __VA_ARGS__; } \
  }
#define SKUD_BOTH(...)                                                                        \
  Formula {                                                                                   \
    SKUD_REAL(__VA_ARGS__).real,                                                              \
        [](__int128_t a, [[maybe_unused]] __int128_t b) -> __int128_t { return __VA_ARGS__; } \
  }

using enum Function;

// NOLINTBEGIN(misc-redundant-expression): b != b asks whether b is NaN.
constexpr Op kOps[] = {
    Unary<kNeg>("neg", 0, SKUD_BOTH(-a)),
    Unary<kAbs>("abs", 1, SKUD_BOTH(a <= 0 ? 0 - a : a)),
    Unary<kReciprocal>("reciprocal", 3, SKUD_REAL(1 / a)),
    Unary<kSquare>("square", 4, SKUD_REAL(a* a)),
    Unary<kSqrt>("sqrt", 10, SKUD_REAL(std::sqrt(a))),
    Unary<kRsqrt>("rsqrt", 11, SKUD_REAL(1 / std::sqrt(a))),
    Unary<kExp>("exp", 20, SKUD_REAL(std::exp(a))),
    Unary<kLog>("log", 23, SKUD_REAL(std::log(a))),
    Unary<kSin>("sin", 30, SKUD_REAL(std::sin(a))),
    Unary<kCos>("cos", 31, SKUD_REAL(std::cos(a))),
    Unary<kTanh>("tanh", 42, SKUD_REAL(std::tanh(a))),
    Unary<kFloor>("floor", 50, SKUD_REAL(std::floor(a))),
    Unary<kCeil>("ceil", 51, SKUD_REAL(std::ceil(a))),
    Unary<kRound>("round", 52, SKUD_REAL(std::nearbyint(a))),
    Unary<kErf>("erf", 60, SKUD_REAL(std::erf(a))),
    Unary<kRelu>("relu", 100, SKUD_REAL(Relu(a))),
    Unary<kGelu>("gelu", 101, SKUD_REAL(Gelu(a))),
    Unary<kGeluTanh>("gelu_tanh", 102, SKUD_REAL(GeluTanh(a))),
    Unary<kSilu>("silu", 103, SKUD_REAL(a* Sigmoid(a))),
    Unary<kSigmoid>("sigmoid", 105, SKUD_REAL(Sigmoid(a))),
    {"cast", Category::kUnaryElementwise, 130, "x to=ELEMENT", kReals, 1, 1, kNoAux, CheckCast,
     CastReference, LowerElementwise<kCast>},

    Binary<kAdd>("add", 0, SKUD_BOTH(a + b)),
    Binary<kSub>("sub", 1, SKUD_BOTH(a - b)),
    Binary<kMul>("mul", 2, SKUD_BOTH(a* b)),
    Binary<kDiv>("div", 3, SKUD_REAL(a / b)),
    Binary<kPow>("pow", 7, SKUD_REAL(std::pow(a, b))),
    Binary<kMinimum>("minimum", 13, SKUD_BOTH(b != b ? b : std::min(a, b))),
    Binary<kMaximum>("maximum", 14, SKUD_BOTH(b != b ? b : std::max(a, b))),
    Binary<kEq>("eq", 17, SKUD_BOTH(a == b), CheckCompare),
    Binary<kNe>("ne", 18, SKUD_BOTH(a != b), CheckCompare),
    Binary<kGt>("gt", 19, SKUD_BOTH(a > b), CheckCompare),
    Binary<kGe>("ge", 20, SKUD_BOTH(a >= b), CheckCompare),
    Binary<kLt>("lt", 21, SKUD_BOTH(a < b), CheckCompare),
    Binary<kLe>("le", 22, SKUD_BOTH(a <= b), CheckCompare),

    Gated<kGlu>("glu", 0, SKUD_REAL(a* Sigmoid(b))),
    Gated<kReglu>("reglu", 1, SKUD_REAL(a* Relu(b))),
    Gated<kSwiglu>("swiglu", 2, SKUD_REAL(a* b* Sigmoid(b))),
    Gated<kGeglu>("geglu", 3, SKUD_REAL(a* Gelu(b))),
};
// NOLINTEND(misc-redundant-expression)

}  // namespace

std::span<const Op> ElementwiseOps() { return kOps; }

double GeluTanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

absl::StatusOr<Dims> BroadcastShape(const Call& call) {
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
  return shape;
}

ElementBits ReadBroadcast(const Call& call, int operand, const Dims& at, const ReadElement& read) {
  const Dims& shape = call.view(operand).shape;
  Dims from(at.end() - std::ssize(shape), at.end());
  for (size_t d = 0; d < from.size(); ++d) from[d] %= shape[d];
  return read(operand, from);
}

}  // namespace skud
