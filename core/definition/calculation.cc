#include "core/definition/calculation.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr size_t kMany = 0;

struct Meaning {
  absl::string_view name;
  size_t arguments;
  double (*function)(double a, double b);
};

// With the sign of the divisor.
double Remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

bool IsWhole(double x) { return x == std::floor(x) && std::abs(x) <= Calculation::kLargest; }

template <typename Operation>
double Bitwise(double a, double b) {
  if (!IsWhole(a) || !IsWhole(b)) return NAN;
  return static_cast<double>(Operation()(static_cast<int64_t>(a), static_cast<int64_t>(b)));
}

template <int kDirection>
double Shifted(double a, double b) {
  return IsWhole(a) && IsWhole(b) && b >= 0 ? std::floor(a * std::exp2(kDirection * b)) : NAN;
}

template <typename Operation>
double Applied(double a, double b) {
  return Operation()(a, b);
}

constexpr Meaning kOperators[] = {
    {"+", 2, Applied<std::plus<>>},
    {"-", 2, Applied<std::minus<>>},
    {"*", 2, Applied<std::multiplies<>>},
    {"/", 2, Applied<std::divides<>>},
    {"//", 2, [](double a, double b) { return std::round((a - Remainder(a, b)) / b); }},
    {"%", 2, Remainder},
    {"**", 2, [](double a, double b) { return std::pow(a, b); }},
    {"&", 2, Bitwise<std::bit_and<>>},
    {"|", 2, Bitwise<std::bit_or<>>},
    {"^", 2, Bitwise<std::bit_xor<>>},
    {"<<", 2, Shifted<1>},
    {">>", 2, Shifted<-1>},
    {"+", 1, [](double a, double) { return a; }},
    {"-", 1, [](double a, double) { return -a; }},
    {"~", 1, [](double a, double) { return IsWhole(a) ? -a - 1 : NAN; }},
    {"not", 1, Applied<std::equal_to<>>}};

constexpr Meaning kComparisons[] = {
    {"<", 1, Applied<std::less<>>},      {"<=", 1, Applied<std::less_equal<>>},
    {">", 1, Applied<std::greater<>>},   {">=", 1, Applied<std::greater_equal<>>},
    {"==", 1, Applied<std::equal_to<>>}, {"!=", 1, Applied<std::not_equal_to<>>}};

constexpr Meaning kFunctions[] = {
    {"ceil", 1, [](double a, double) { return std::ceil(a); }},
    {"floor", 1, [](double a, double) { return std::floor(a); }},
    {"int", 1, [](double a, double) { return std::trunc(a); }},
    {"round", 1, [](double a, double) { return a - std::remainder(a, 1); }},
    {"abs", 1, [](double a, double) { return std::abs(a); }},
    {"sqrt", 1, [](double a, double) { return std::sqrt(a); }},
    {"log2", 1, [](double a, double) { return std::log2(a); }},
    {"pow", 2, [](double a, double b) { return std::pow(a, b); }},
    {"min", kMany, [](double a, double b) { return std::min(a, b); }},
    {"max", kMany, [](double a, double b) { return std::max(a, b); }}};

}  // namespace

class Calculation::Resolver {
 public:
  Resolver(Calculation& calculation, const std::vector<std::string>& names)
      : calculation_(calculation), names_(names) {}

  absl::StatusOr<Node> Resolve(const Expression& expression) {
    using Kind = Expression::Kind;
    const std::string& text = expression.text;
    switch (expression.kind) {
      case Kind::kNumber:
        return Node{.value = static_cast<double>(expression.number)};
      case Kind::kString:
        return Node{.value = ValueOfString(text)};
      case Kind::kName:
        return Variable(expression);
      case Kind::kList:
        return Mistake(expression, "a list can only follow \"in\"");
      case Kind::kComparisons:
        return Comparisons(expression);
      case Kind::kCall:
        return Call(kFunctions, expression);
      default:
        if (text == "if") return With({Node::Kind::kIf}, expression);
        if (text == "and") return With({Node::Kind::kAnd}, expression);
        return text == "or" ? With({Node::Kind::kOr}, expression) : Call(kOperators, expression);
    }
  }

 private:
  absl::Status Mistake(const Expression& at, absl::string_view what) const {
    return MistakeAt(calculation_.text_, at.place, what);
  }

  absl::StatusOr<Node> With(Node node, const Expression& parent) {
    for (const Expression& argument : parent.arguments) {
      SKUD_ASSIGN_OR_RETURN(node.arguments.emplace_back(), Resolve(argument));
    }
    return node;
  }

  absl::StatusOr<Node> Variable(const Expression& name) {
    if (name.text == "True" || name.text == "False")
      return Node{.value = name.text == "True" ? 1.0 : 0.0};
    const size_t number = std::ranges::find(names_, name.text) - names_.begin();
    if (number == names_.size())
      return Mistake(name, UnknownName("name", name.text, names_).message());
    calculation_.variables_.insert(number);
    return Node{Node::Kind::kVariable, static_cast<double>(number)};
  }

  absl::StatusOr<Node> Call(std::span<const Meaning> meanings, const Expression& call) {
    const absl::string_view name = absl::StripPrefix(call.text, "math.");
    const size_t count = call.arguments.size();
    std::vector<std::string> known;
    for (const Meaning& meaning : meanings) {
      if (meaning.name == name &&
          (meaning.arguments == kMany ? count > 1 : meaning.arguments == count))
        return With({.kind = Node::Kind::kFold, .function = meaning.function}, call);
      known.emplace_back(meaning.name);
    }
    if (std::ranges::count(known, name) == 0)
      return Mistake(call, UnknownName("function", name, known).message());
    return Mistake(call, absl::StrCat(name, " does not take ",
                                      Counted(std::ssize(call.arguments), "argument")));
  }

  absl::StatusOr<Node> Comparisons(const Expression& all) {
    Node node{Node::Kind::kComparisons};
    SKUD_ASSIGN_OR_RETURN(node.arguments.emplace_back(), Resolve(all.arguments[0]));
    for (const Expression& next : std::span(all.arguments).subspan(1)) {
      if (!next.text.ends_with("in")) {
        SKUD_ASSIGN_OR_RETURN(node.arguments.emplace_back(), Call(kComparisons, next));
        continue;
      }
      if (next.arguments[0].kind != Expression::Kind::kList || &next != &all.arguments.back())
        return Mistake(next, "\"in\" takes a list, such as [1, 2], and ends its comparison");
      SKUD_ASSIGN_OR_RETURN(
          node.arguments.emplace_back(),
          With({Node::Kind::kIn, next.text == "in" ? 1.0 : 0.0}, next.arguments[0]));
    }
    return node;
  }

  Calculation& calculation_;
  const std::vector<std::string>& names_;
};

absl::StatusOr<Calculation> Calculation::Parse(absl::string_view text,
                                               const std::vector<std::string>& names) {
  SKUD_RETURN_IF_ERROR(CheckAscii(text));
  SKUD_ASSIGN_OR_RETURN(const Expression whole, ParsePython(text));
  return Of(whole, text, names);
}

absl::StatusOr<Calculation> Calculation::Of(const Expression& part, absl::string_view text,
                                            const std::vector<std::string>& names) {
  Calculation calculation;
  calculation.text_ = std::string(text);
  SKUD_ASSIGN_OR_RETURN(calculation.root_, Resolver(calculation, names).Resolve(part));
  return calculation;
}

double Calculation::ValueOfString(absl::string_view string) {
  return 0x1p200 * static_cast<double>(1 + (Hash64(string) >> 12));
}

double Calculation::Compare(const Node& node, Variables variables) {
  double left = Evaluate(node.arguments[0], variables);
  for (const Node& next : std::span(node.arguments).subspan(1)) {
    if (std::isnan(left)) return NAN;
    if (next.kind == Node::Kind::kIn) {
      const auto is_it = [&](const Node& item) { return Evaluate(item, variables) == left; };
      return std::ranges::any_of(next.arguments, is_it) ? next.value : 1 - next.value;
    }
    const double right = Evaluate(next.arguments[0], variables);
    if (!std::isnan(right) && next.function(left, right) == 0) return 0;
    left = right;
  }
  return std::isnan(left) ? NAN : 1;
}

double Calculation::Evaluate(const Node& node, Variables variables) {
  using Kind = Node::Kind;
  if (node.kind == Kind::kConstant) return node.value;
  if (node.kind == Kind::kVariable) return variables(static_cast<size_t>(node.value));
  if (node.kind == Kind::kComparisons) return Compare(node, variables);
  const auto argument = [&](size_t i) { return Evaluate(node.arguments[i], variables); };
  double value = argument(node.kind == Kind::kIf ? 1 : 0);
  if (std::isnan(value)) return value;
  if (node.kind == Kind::kIf) return argument(value != 0 ? 0 : 2);
  if (node.kind != Kind::kFold)
    return (value != 0) == (node.kind == Kind::kOr) ? value : argument(1);
  if (node.arguments.size() == 1) value = node.function(value, 0);
  for (size_t i = 1; i < node.arguments.size(); ++i) {
    const double next = argument(i);
    if (std::isnan(next)) return next;
    value = node.function(value, next);
  }
  return std::abs(value) <= kLargest ? value : NAN;
}

}  // namespace skud
