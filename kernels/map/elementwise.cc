#include "kernels/map/elementwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/status.h"
#include "core/problem/names.h"
#include "kernels/map/computation.h"
#include "kernels/map/ops.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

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
  SKUD_ASSIGN_OR_RETURN(call.attributes.dim, reader.Dim("dim", call.view(0).rank()));
  Dims shape = call.view(0).shape;
  int64_t& extent = shape[call.attributes.dim];
  if (extent % 2 != 0)
    return Invalid("extent ", extent, " of dim ", call.attributes.dim, " is odd");
  extent /= 2;
  return AddOutput(call, shape);
}

Expected FormulaReference(const Formula& formula, const Call& call, int slot, const Dims& at,
                          const ReadElement& read) {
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
                    formula.integer(static_cast<int64_t>(a), static_cast<int64_t>(b)))};
  const double value = formula.real(static_cast<double>(a), static_cast<double>(b));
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

// NOLINTBEGIN(misc-redundant-expression): b != b asks whether b is NaN.
constexpr Elementwise kUnary[] = {
    {"neg", 0, Function::kNeg, SKUD_BOTH(-a), "-x."},
    {"abs", 1, Function::kAbs, SKUD_BOTH(a <= 0 ? 0 - a : a), "|x|."},
    {"reciprocal", 3, Function::kReciprocal, SKUD_REAL(1 / a), "1 / x."},
    {"square", 4, Function::kSquare, SKUD_REAL(a* a), "x * x."},
    {"sqrt", 10, Function::kSqrt, SKUD_REAL(std::sqrt(a)), "The square root."},
    {"rsqrt", 11, Function::kRsqrt, SKUD_REAL(1 / std::sqrt(a)), "1 / sqrt(x)."},
    {"exp", 20, Function::kExp, SKUD_REAL(std::exp(a)), "e to the x."},
    {"log", 23, Function::kLog, SKUD_REAL(std::log(a)), "The natural logarithm."},
    {"sin", 30, Function::kSin, SKUD_REAL(std::sin(a)), "The sine."},
    {"cos", 31, Function::kCos, SKUD_REAL(std::cos(a)), "The cosine."},
    {"tanh", 42, Function::kTanh, SKUD_REAL(std::tanh(a)), "The hyperbolic tangent."},
    {"floor", 50, Function::kFloor, SKUD_REAL(std::floor(a)), "x rounded down."},
    {"ceil", 51, Function::kCeil, SKUD_REAL(std::ceil(a)), "x rounded up."},
    {"round", 52, Function::kRound, SKUD_REAL(std::nearbyint(a)),
     "x rounded to nearest, with ties to even."},
    {"erf", 60, Function::kErf, SKUD_REAL(std::erf(a)), "The error function."},
    {"relu", 100, Function::kRelu, SKUD_REAL(Relu(a)), "max(x, 0)."},
    {"gelu", 101, Function::kGelu, SKUD_REAL(Gelu(a)), "GELU, by erf."},
    {"gelu_tanh", 102, Function::kGeluTanh, SKUD_REAL(GeluTanh(a)), "GELU, by tanh."},
    {"silu", 103, Function::kSilu, SKUD_REAL(a* Sigmoid(a)), "x * sigmoid(x)."},
    {"sigmoid", 105, Function::kSigmoid, SKUD_REAL(Sigmoid(a)), "1 / (1 + exp(-x))."},
};

constexpr Elementwise kBinary[] = {
    {"add", 0, Function::kAdd, SKUD_BOTH(a + b), "a + b."},
    {"sub", 1, Function::kSub, SKUD_BOTH(a - b), "a - b."},
    {"mul", 2, Function::kMul, SKUD_BOTH(a* b), "a * b."},
    {"div", 3, Function::kDiv, SKUD_REAL(a / b), "a / b."},
    {"pow", 7, Function::kPow, SKUD_REAL(std::pow(a, b)), "a to the b."},
    {"minimum", 13, Function::kMinimum, SKUD_BOTH(b != b ? b : std::min(a, b)),
     "The smaller, or NaN if either is."},
    {"maximum", 14, Function::kMaximum, SKUD_BOTH(b != b ? b : std::max(a, b)),
     "The larger, or NaN if either is."},
    {"eq", 17, Function::kEq, SKUD_BOTH(a == b), "a == b."},
    {"ne", 18, Function::kNe, SKUD_BOTH(a != b), "a != b."},
    {"gt", 19, Function::kGt, SKUD_BOTH(a > b), "a > b."},
    {"ge", 20, Function::kGe, SKUD_BOTH(a >= b), "a >= b."},
    {"lt", 21, Function::kLt, SKUD_BOTH(a < b), "a < b."},
    {"le", 22, Function::kLe, SKUD_BOTH(a <= b), "a <= b."},
};
// NOLINTEND(misc-redundant-expression)

constexpr Elementwise kGated[] = {
    {"glu", 0, Function::kGlu, SKUD_REAL(a* Sigmoid(b)),
     "The first half of a dim times the sigmoid of the second."},
    {"reglu", 1, Function::kReglu, SKUD_REAL(a* Relu(b)),
     "The first half of a dim times the ReLU of the second."},
    {"swiglu", 2, Function::kSwiglu, SKUD_REAL(a* b* Sigmoid(b)),
     "The first half of a dim times the SiLU of the second."},
    {"geglu", 3, Function::kGeglu, SKUD_REAL(a* Gelu(b)),
     "The first half of a dim times the GELU of the second."},
};

Lowered LowerElementwise(const Call& call, Function function) {
  const int output = call.operand_count();
  const auto access = function == Function::kWhere ? WordAccess : ElementAccess;
  Map map{.function = function, .extents = call.view(output).shape, .output = access(call, output)};
  for (int slot = 0; slot < output; ++slot) {
    Dims& strides = map.inputs.emplace_back(access(call, slot)).strides;
    strides.insert(strides.begin(), map.extents.size() - strides.size(), 0);
  }
  if (call.op->category == Category::kGatedActivation) {
    const int dim = call.attributes.dim;
    Access gate = map.inputs[0];
    gate.origin += map.extents[dim] * gate.strides[dim];
    map.inputs.push_back(gate);
  }
  const Element math = MathElement(call.element);
  map.scalar_element =
      function == Function::kWhere || function == Function::kCast ? map.output.element : math;
  map.scalar = Encode(map.scalar_element, call.attributes.value).value_or(ElementBits{});
  return LowerToMaps({map}, function == Function::kWhere ? std::nullopt : std::optional(math));
}

Op OpOf(const Elementwise& row, Category category, Signature signature, CheckFunction* check) {
  return {row.name,
          category,
          row.number,
          std::move(signature),
          row.formula.integer != nullptr ? kNumbers : kFloats,
          row.meaning,
          check,
          std::bind_front(FormulaReference, row.formula),
          LowerBroadcast(row.function)};
}

}  // namespace

std::span<const Elementwise> UnaryOps() { return kUnary; }
std::span<const Elementwise> BinaryOps() { return kBinary; }

std::vector<Op> ElementwiseOps() {
  using enum Signature::Role;
  std::vector<Op> ops{{"cast",
                       Category::kUnaryElementwise,
                       130,
                       {{{"x"}}, {{"to", Signature::Type::kElement, "ELEMENT"}}},
                       kReals,
                       "Converts to another element. A float saturates into an integer or fp8.",
                       CheckCast,
                       CastReference,
                       LowerBroadcast(Function::kCast)}};
  for (const Elementwise& row : kUnary)
    ops.push_back(OpOf(row, Category::kUnaryElementwise, {{{"x"}}}, CheckBroadcast));
  for (const Elementwise& row : kBinary) {
    ops.push_back(OpOf(row, Category::kBinaryElementwise, {{{"a", kBroadcast}, {"b", kBroadcast}}},
                       row.is_comparison() ? CheckCompare : CheckBroadcast));
  }
  for (const Elementwise& row : kGated)
    ops.push_back(
        OpOf(row, Category::kGatedActivation, {{{"x"}}, {attribute::Dim("-1")}}, CheckGated));
  return ops;
}

absl::Status CheckBroadcast(AttributeReader& /*reader*/, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, BroadcastShape(call));
  return AddOutput(call, shape);
}

std::function<LowerFunction> LowerBroadcast(Function function) {
  return [function](const Call& call) { return LowerElementwise(call, function); };
}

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
