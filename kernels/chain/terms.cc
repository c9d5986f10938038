#include "kernels/chain/terms.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/problem/expression.h"
#include "core/problem/names.h"
#include "kernels/map/elementwise.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

namespace skud {
namespace {

// What an expression comes to. A number, or a choice between numbers, is *loose*: it has no term
// until it meets something whose type it can take.
struct Value {
  int term = -1;
  Number number = 0;
  bool is_integer = false;
  int condition = -1;
  std::shared_ptr<const std::pair<Value, Value>> choices;

  bool is_loose() const { return term < 0; }
  bool is_number() const { return is_loose() && choices == nullptr; }
};

using Arguments = std::vector<Value>;

struct Callee {
  size_t arguments;
  Term::Kind kind;
  const Elementwise* op = nullptr;
  Element target = Element::kF32;
};

const std::map<std::string, Callee>& Callees() {
  static const auto& callees = *new std::map<std::string, Callee>([] {
    std::map<std::string, Callee> all{
        {"where", {3, Term::Kind::kWhere}}, {"clamp", {3, Term::Kind::kOp}},
        {"iota", {1, Term::Kind::kIota}},   {"sum", {1, Term::Kind::kSum}},
        {"mean", {1, Term::Kind::kMean}},   {"max", {1, Term::Kind::kMax}},
        {"min", {1, Term::Kind::kMin}},     {"softmax", {1, Term::Kind::kSoftmax}}};
    for (const Elementwise& op : UnaryOps()) all[op.name] = {1, Term::Kind::kOp, &op};
    for (const Elementwise& op : BinaryOps()) all[op.name] = {2, Term::Kind::kOp, &op};
    for (int number = 1; number <= static_cast<int>(Element::kC128); ++number) {
      const auto element = static_cast<Element>(number);
      if (kReals.contains(element)) all[Name(element)] = {1, Term::Kind::kCast, nullptr, element};
    }
    return all;
  }());
  return callees;
}

const Elementwise& OpNamed(const char* name) { return *Callees().at(name).op; }

template <typename T>
std::vector<std::string> NamesIn(const std::map<std::string, T>& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

// Turns expressions into terms. Its errors have no place yet, but for Resolve's.
class Resolver {
 public:
  Resolver(Terms& terms, int rank, int dim) : terms_(terms), rank_(rank), dim_(dim) {}

  absl::Status Define(absl::string_view text, const Expression& name, const Value& value) {
    if (scope_.emplace(name.text, value).second) return absl::OkStatus();
    return MistakeAt(text, name.place, absl::StrCat("the name ", Quoted(name.text), " is taken"));
  }

  Value Add(Term term) {
    terms_.all.push_back(std::move(term));
    return {static_cast<int>(terms_.all.size()) - 1};
  }

  absl::StatusOr<Value> Resolve(absl::string_view text, const Expression& expression) {
    Arguments arguments;
    for (const Expression& argument : expression.arguments) {
      SKUD_ASSIGN_OR_RETURN(arguments.emplace_back(), Resolve(text, argument));
    }
    absl::StatusOr<Value> value = Combine(expression, arguments);
    return value.ok() ? std::move(value)
                      : MistakeAt(text, expression.place, value.status().message());
  }

  // Gives a loose value this type, or else the one that PyTorch would.
  absl::StatusOr<int> Settle(const Value& value, std::optional<Element> type = {}) {
    if (!value.is_loose()) return value.term;
    const Element element = type.value_or(value.is_integer ? Element::kI64 : Element::kF32);
    if (value.choices != nullptr) {
      SKUD_RETURN_IF_ERROR(Count());
      SKUD_ASSIGN_OR_RETURN(const int yes, Settle(value.choices->first, element));
      SKUD_ASSIGN_OR_RETURN(const int no, Settle(value.choices->second, element));
      return Add({Term::Kind::kWhere, element, {value.condition, yes, no}}).term;
    }
    const std::optional<ElementBits> bits = Encode(element, value.number);
    if (!bits)
      return Invalid("the number ", static_cast<double>(value.number), " does not fit ",
                     Name(element));
    return Add({.kind = Term::Kind::kNumber, .element = element, .number = Decode(element, *bits)})
        .term;
  }

 private:
  Element TypeOf(int term) const { return terms_.all[term].type(); }

  absl::Status Count() {
    if (++operations_ <= kMaxChainOperations) return absl::OkStatus();
    return Invalid("there are more than the limit of ", kMaxChainOperations, " operations");
  }

  absl::StatusOr<Value> Combine(const Expression& expression, const Arguments& arguments) {
    switch (expression.kind) {
      case Expression::Kind::kNumber:
        return Value{.number = expression.number, .is_integer = expression.is_integer};
      case Expression::Kind::kName:
        if (scope_.contains(expression.text)) return scope_[expression.text];
        return UnknownName("name", expression.text, NamesIn(scope_));
      case Expression::Kind::kOperator: {
        static const std::map<std::string, const char*> names{
            {"+", "add"}, {"-", "sub"}, {"*", "mul"}, {"/", "div"}};
        return Apply(OpNamed(arguments.size() == 1 ? "neg" : names.at(expression.text)), arguments);
      }
      default:
        return Invoke(expression.text, arguments);
    }
  }

  absl::StatusOr<Value> Invoke(const std::string& name, const Arguments& arguments) {
    const auto found = Callees().find(name);
    if (found == Callees().end()) return UnknownName("function", name, NamesIn(Callees()));
    const Callee& callee = found->second;
    if (arguments.size() != callee.arguments) {
      const bool has_twin = arguments.size() == 2 && (name == "max" || name == "min");
      return Invalid(name, " takes ", Counted(static_cast<int64_t>(callee.arguments), "argument"),
                     ", not ", arguments.size(),
                     has_twin ? absl::StrCat("; did you mean ", name, "imum?") : "");
    }
    if (name == "clamp") {
      SKUD_ASSIGN_OR_RETURN(const Value low,
                            Apply(OpNamed("maximum"), {arguments[0], arguments[1]}));
      return Apply(OpNamed("minimum"), {low, arguments[2]});
    }
    if (callee.op != nullptr) return Apply(*callee.op, arguments);
    if (callee.kind == Term::Kind::kIota) return Iota(arguments[0]);
    if (callee.kind == Term::Kind::kWhere) return Choose(arguments);
    return callee.kind == Term::Kind::kCast ? Cast(arguments[0], callee.target)
                                            : Fold(name, callee.kind, arguments[0]);
  }

  // The terms of values that must have one type.
  absl::StatusOr<std::vector<int>> Matched(const Arguments& values,
                                           std::optional<Element> type = {}) {
    for (const Value& value : values) {
      if (!value.is_loose()) type = TypeOf(value.term);
    }
    if (!type && !std::ranges::all_of(values, &Value::is_integer)) type = Element::kF32;
    std::vector<int> terms;
    for (const Value& value : values) {
      SKUD_ASSIGN_OR_RETURN(terms.emplace_back(), Settle(value, type));
    }
    if (TypeOf(terms.front()) == TypeOf(terms.back())) return terms;
    return Invalid("one side is ", Name(TypeOf(terms.front())), " and the other ",
                   Name(TypeOf(terms.back())), "; elements are never promoted, so cast one, as in ",
                   Name(TypeOf(terms.front())), "(...)");
  }

  absl::StatusOr<Value> Apply(const Elementwise& op, const Arguments& arguments) {
    const bool takes_integers = op.formula.integer != nullptr;
    if (!op.is_comparison() && std::ranges::all_of(arguments, &Value::is_number))
      return OfNumbers(op, arguments.front(), arguments.back());
    SKUD_RETURN_IF_ERROR(Count());
    SKUD_ASSIGN_OR_RETURN(
        std::vector<int> terms,
        Matched(arguments, takes_integers ? std::nullopt : std::optional(Element::kF32)));
    const Element type = TypeOf(terms[0]);
    const bool negates = op.function == Function::kNeg || op.function == Function::kSub;
    if (!IsFloat(type) && (!takes_integers || (type == Element::kBool && negates)))
      return Invalid(op.name, " does not take ", Name(type), "; cast it, as in f32(...)");
    return Add(
        {Term::Kind::kOp, op.is_comparison() ? Element::kBool : type, std::move(terms), &op});
  }

  // As Python works it out: exactly for integers, and otherwise in f64.
  static Value OfNumbers(const Elementwise& op, const Value& a, const Value& b) {
    const auto is_exact = [](const Value& x) {
      return x.is_integer && std::abs(x.number) <= 0x1p63L;
    };
    if (op.formula.integer != nullptr && is_exact(a) && is_exact(b)) {
      const __int128_t exact =
          op.formula.integer(static_cast<__int128_t>(a.number), static_cast<__int128_t>(b.number));
      return {.number = static_cast<Number>(exact), .is_integer = true};
    }
    return {.number =
                op.formula.real(static_cast<double>(a.number), static_cast<double>(b.number))};
  }

  absl::StatusOr<Value> Choose(const Arguments& arguments) {
    const Value& condition = arguments[0];
    if (condition.is_loose() || TypeOf(condition.term) != Element::kBool)
      return Invalid("where's first argument must be a bool, such as gt(x,0)");
    SKUD_RETURN_IF_ERROR(Count());
    if (arguments[1].is_loose() && arguments[2].is_loose()) {
      return Value{
          .is_integer = arguments[1].is_integer && arguments[2].is_integer,
          .condition = condition.term,
          .choices = std::make_shared<std::pair<Value, Value>>(arguments[1], arguments[2])};
    }
    SKUD_ASSIGN_OR_RETURN(const std::vector<int> sides, Matched({arguments[1], arguments[2]}));
    return Add({Term::Kind::kWhere, TypeOf(sides[0]), {condition.term, sides[0], sides[1]}});
  }

  absl::StatusOr<Value> Cast(const Value& value, Element target) {
    SKUD_RETURN_IF_ERROR(Count());
    const bool is_exact = !value.is_integer && (value.is_number() || target == Element::kF64);
    SKUD_ASSIGN_OR_RETURN(const int term,
                          Settle(value, is_exact ? std::optional(Element::kF64) : std::nullopt));
    return Add({Term::Kind::kCast, target, {term}});
  }

  absl::StatusOr<Value> Iota(const Value& dim) {
    if (!dim.is_number() || !dim.is_integer || dim.number < -rank_ || dim.number >= rank_)
      return Invalid("iota takes the number of a dim, and the shape has rank ", rank_);
    SKUD_RETURN_IF_ERROR(Count());
    return Add({.kind = Term::Kind::kIota,
                .element = Element::kI64,
                .index = (static_cast<int>(dim.number) + rank_) % rank_});
  }

  absl::StatusOr<Value> Fold(const std::string& name, Term::Kind kind, const Value& value) {
    if (++folds_ > kMaxChainFolds)
      return Invalid("there are more than the limit of ", kMaxChainFolds, " folds");
    const bool divides = kind == Term::Kind::kMean || kind == Term::Kind::kSoftmax;
    SKUD_ASSIGN_OR_RETURN(const int term,
                          Settle(value, divides ? std::optional(Element::kF32) : std::nullopt));
    if (divides && !IsFloat(TypeOf(term)))
      return Invalid(name, " does not take ", Name(TypeOf(term)), "; cast it, as in f32(...)");
    if (!divides && kind != Term::Kind::kSum && terms_.shape[dim_] == 0)
      return Invalid(name, " of no elements has no value, and dim ", dim_, " is empty");
    return Add({kind, TypeOf(term), {term}});
  }

  Terms& terms_;
  const int rank_;
  const int dim_;
  std::map<std::string, Value> scope_{{"inf", {.number = INFINITY}}};
  int operations_ = 0;
  int folds_ = 0;
};

absl::Status ReadInputs(const std::string& text, const Call& call, Resolver& resolver) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Expression> names, ParseNames(text));
  if (std::ssize(names) != call.operand_count())
    return Invalid("it has ", Counted(std::ssize(names), "name"), " for ",
                   Counted(call.operand_count(), "operand"));
  for (int i = 0; i < call.operand_count(); ++i) {
    const Value value =
        resolver.Add({.kind = Term::Kind::kOperand, .element = call.view(i).element, .index = i});
    SKUD_RETURN_IF_ERROR(resolver.Define(text, names[i], value));
  }
  return absl::OkStatus();
}

absl::Status ReadLets(const std::string& text, Resolver& resolver) {
  if (text.empty()) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(const std::vector<Binding> bindings, ParseBindings(text));
  for (const auto& [name, expression] : bindings) {
    SKUD_ASSIGN_OR_RETURN(const Value value, resolver.Resolve(text, expression));
    SKUD_RETURN_IF_ERROR(resolver.Define(text, name, value));
  }
  return absl::OkStatus();
}

absl::Status ReadOutputs(const std::string& text, Resolver& resolver, Terms& terms) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Expression> expressions, ParseExpressions(text));
  if (expressions.size() > kMaxChainOutputs)
    return Invalid(expressions.size(), " outputs are over the limit of ", kMaxChainOutputs);
  for (const Expression& expression : expressions) {
    SKUD_ASSIGN_OR_RETURN(const Value value, resolver.Resolve(text, expression));
    const absl::StatusOr<int> term = resolver.Settle(value);
    if (!term.ok()) return MistakeAt(text, expression.place, term.status().message());
    terms.outputs.push_back({*term});
  }
  std::vector<bool> is_of_rows;
  for (const Term& term : terms.all) {
    const bool is_leaf = term.kind == Term::Kind::kOperand || term.kind == Term::Kind::kIota;
    const auto is_so = [&](int argument) -> bool { return is_of_rows[argument]; };
    is_of_rows.push_back((term.is_fold() && term.kind != Term::Kind::kSoftmax) ||
                         (!is_leaf && std::ranges::all_of(term.arguments, is_so)));
  }
  for (Terms::Output& output : terms.outputs) output.is_of_rows = is_of_rows[output.term];
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFused(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, BroadcastShape(call));
  // No output need have the whole shape, and yet its count must not overflow.
  SKUD_RETURN_IF_ERROR(InContext("the whole shape", DenseOperand(Element::kU8, shape).status()));
  ChainText text;
  SKUD_ASSIGN_OR_RETURN(text.dim, reader.Dim("dim", std::max(static_cast<int>(shape.size()), 1)));
  SKUD_ASSIGN_OR_RETURN(text.in, reader.Text("in"));
  SKUD_ASSIGN_OR_RETURN(text.let, reader.Text("let"));
  SKUD_ASSIGN_OR_RETURN(text.out, reader.Text("out"));
  return ReadChain(text, shape, call);
}

absl::Status ReadChain(const ChainText& text, const Dims& shape, Call& call) {
  const auto& [in, let, out, dim, name_of_out] = text;
  const auto rank = static_cast<int>(shape.size());
  const auto terms = std::make_shared<Terms>(Terms{rank > 0 ? shape : Dims{1}});
  Resolver resolver(*terms, rank, dim);
  SKUD_RETURN_IF_ERROR(InContext("in", ReadInputs(in, call, resolver)));
  SKUD_RETURN_IF_ERROR(InContext("let", ReadLets(let, resolver)));
  SKUD_RETURN_IF_ERROR(InContext(name_of_out, ReadOutputs(out, resolver, *terms)));
  for (const auto& [term, is_of_rows] : terms->outputs) {
    Dims own = shape;
    if (is_of_rows && rank > 0) own[dim] = 1;
    SKUD_RETURN_IF_ERROR(AddOutput(call, own, terms->all[term].element));
  }
  if (std::ranges::any_of(terms->all, &Term::is_fold)) call.terms = terms->shape[dim];
  call.attributes.dim = dim;
  call.extra = std::shared_ptr<const Terms>(terms);
  return absl::OkStatus();
}

}  // namespace skud
