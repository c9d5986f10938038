#include "kernels/chain/list.h"

#include <algorithm>
#include <limits>
#include <map>

#include "kernels/chain/terms.h"
#include "kernels/common/access.h"

namespace skud {
namespace {

using Operation = Chain::Operation;
using Kind = Operation::Kind;
using Role = Chain::Tensor::Role;

// Two coordinates under this can be added in 32 bits.
constexpr int64_t kShortExtent = int64_t{1} << 30;

// What kernels hold an element's values in.
Element CarrierOf(Element element) {
  if (IsFloat(element)) return MathElement(element);
  return element == Element::kI64 || element == Element::kU32 ? Element::kI64 : Element::kI32;
}

class Lister {
 public:
  explicit Lister(const Call& call) : call_(call), terms_(TermsOf(call)) {}

  Chain Run() && {
    for (size_t i = 0; i < terms_.outputs.size(); ++i) {
      const Term& term = terms_.all[terms_.outputs[i].term];
      // Storing does an outermost cast.
      const int value =
          Raw(term.kind == Term::Kind::kCast ? term.arguments[0] : terms_.outputs[i].term);
      const Access access =
          Broadcast(ElementAccess(call_, call_.operand_count() + static_cast<int>(i)),
                    call_.view(call_.operand_count() + static_cast<int>(i)).shape);
      chain_.tensors.push_back(
          {terms_.outputs[i].is_of_rows ? Role::kRowOutput : Role::kOutput, access, value});
    }
    return std::move(chain_);
  }

 private:
  Element TypeOf(int operation) const { return chain_.operations[operation].type; }

  int Add(const Operation& operation) {
    const auto [entry, is_new] = known_.emplace(operation, chain_.operations.size());
    if (is_new) chain_.operations.push_back(operation);
    return entry->second;
  }

  int Apply(Function function, const std::vector<int>& arguments) {
    const bool compares = function >= Function::kEq && function <= Function::kLe;
    return Add({Kind::kFunction, compares ? Element::kI32 : TypeOf(arguments.back()), arguments,
                function});
  }

  int Cast(int value, Element to) {
    if (TypeOf(value) == to) return value;
    return Add({.kind = Kind::kCast, .type = CarrierOf(to), .arguments = {value}, .target = to});
  }

  int Fold(Function join, int value) { return Add({Kind::kFold, TypeOf(value), {value}, join}); }

  // Never one with another of its value, so that the list does not depend on any.
  int Literal(Element type, Number value) {
    chain_.literals.push_back(Encode(type, value).value_or(ElementBits{}));
    return Add({.kind = Kind::kLiteral,
                .type = type,
                .index = static_cast<int>(chain_.literals.size()) - 1});
  }

  int Load(Role role, const Access& access) {
    chain_.tensors.push_back({role, access});
    return Add({.kind = Kind::kLoad,
                .type = CarrierOf(access.element),
                .index = static_cast<int>(chain_.tensors.size()) - 1});
  }

  Access Broadcast(Access access, const Dims& shape) const {
    for (size_t d = 0; d < shape.size(); ++d) access.strides[d] *= shape[d] == 1 ? 0 : 1;
    access.strides.insert(access.strides.begin(), terms_.shape.size() - shape.size(), 0);
    return access;
  }

  int Coordinate(int dim) {
    if (const auto known = coordinates_.find(dim); known != coordinates_.end())
      return known->second;
    Access access{.element = terms_.shape[dim] <= kShortExtent ? Element::kI32 : Element::kI64,
                  .strides = Dims(terms_.shape.size())};
    access.strides[dim] = 1;
    return coordinates_[dim] = Load(Role::kCoordinate, access);
  }

  // Coordinates are i64, which would halve the lanes of a vector. So a coordinate, or the sum or
  // difference of two, is *short*: it stays an i32 until something needs more.
  bool IsShort(int term, int operation) const {
    return terms_.all[term].element == Element::kI64 && TypeOf(operation) == Element::kI32;
  }

  int Raw(int term) {
    if (const auto known = of_terms_.find(term); known != of_terms_.end()) return known->second;
    const int operation = Lower(terms_.all[term]);
    return of_terms_[term] = operation;
  }

  int Of(int term) {
    const int operation = Raw(term);
    return IsShort(term, operation) ? Cast(operation, Element::kI64) : operation;
  }

  // An i64 as an i32 that compares with any short value as it does.
  int Saturated(int value) {
    if (TypeOf(value) == Element::kI32) return value;
    const int low = Literal(Element::kI64, std::numeric_limits<int32_t>::min());
    const int high = Literal(Element::kI64, std::numeric_limits<int32_t>::max());
    return Cast(Apply(Function::kMinimum, {Apply(Function::kMaximum, {value, low}), high}),
                Element::kI32);
  }

  int OfOp(const Term& term) {
    const Function function = term.op->function;
    std::vector<int> arguments;
    int shorts = 0;
    int coordinates = 0;
    for (const int argument : term.arguments) {
      arguments.push_back(Raw(argument));
      if (!IsShort(argument, arguments.back())) continue;
      ++shorts;
      coordinates += terms_.all[argument].kind == Term::Kind::kIota ? 1 : 0;
    }
    if (coordinates == 2 && (function == Function::kAdd || function == Function::kSub))
      return Apply(function, arguments);
    const bool compares = function >= Function::kEq && function <= Function::kLe;
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = compares && shorts > 0 ? Saturated(arguments[i]) : Of(term.arguments[i]);
    const int result = Apply(function, arguments);
    return compares ? result : Cast(result, term.element);
  }

  int Lower(const Term& term) {
    const auto argument = [&](int i) { return Of(term.arguments[i]); };
    switch (term.kind) {
      case Term::Kind::kOperand:
        return Load(Role::kInput,
                    Broadcast(ElementAccess(call_, term.index), call_.view(term.index).shape));
      case Term::Kind::kNumber:
        return Literal(CarrierOf(term.element), term.number);
      case Term::Kind::kIota:
        return Coordinate(term.index);
      case Term::Kind::kOp:
        return OfOp(term);
      case Term::Kind::kWhere:
        return Apply(Function::kWhere, {argument(0), argument(1), argument(2)});
      case Term::Kind::kCast:
        return Cast(Raw(term.arguments[0]), term.element);
      case Term::Kind::kSum:
        return Cast(Fold(Function::kAdd, argument(0)), term.element);
      case Term::Kind::kMean:
        return Apply(Function::kDiv, {Fold(Function::kAdd, argument(0)),
                                      Literal(term.element, static_cast<Number>(call_.terms))});
      case Term::Kind::kMax:
        return Fold(Function::kMaximum, argument(0));
      case Term::Kind::kMin:
        return Fold(Function::kMinimum, argument(0));
      case Term::Kind::kSoftmax:
        return Softmax(argument(0));
    }
    __builtin_unreachable();
  }

  int Softmax(int x) {
    const int gap = Apply(Function::kSub, {x, Fold(Function::kMaximum, x)});
    // The index tells it from a user's exp, which is never rough.
    const int weight = Add({Kind::kFunction, TypeOf(x), {gap}, Function::kExp, /*index=*/1});
    return Apply(Function::kMul,
                 {weight, Apply(Function::kReciprocal, {Fold(Function::kAdd, weight)})});
  }

  const Call& call_;
  const Terms& terms_;
  Chain chain_;
  std::map<Operation, int> known_;
  std::map<int, int> of_terms_;
  std::map<int, int> coordinates_;
};

}  // namespace

Chain ListChain(const Call& call) { return Lister(call).Run(); }

}  // namespace skud
