#include "tests/support/random_chain.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/op/op.h"

namespace skud::test {
namespace {

using enum Element;

class ChainMaker {
 public:
  ChainMaker(int rank, std::mt19937_64& random) : rank_(rank), random_(random) {}

  std::string Make(const std::vector<Element>& operands) {
    std::vector<std::string> in;
    std::vector<std::string> let;
    std::vector<std::string> out;
    in.reserve(operands.size());
    for (const Element element : operands) in.push_back(Define(MathElement(element)));
    while (let.size() < 2 && !OneIn(3)) {
      const Element type = SomeType();
      const std::string value = Of(type, 2);
      let.push_back(absl::StrCat(Define(type), "=", value));
    }
    while (out.empty() || (out.size() < 3 && OneIn(2))) {
      const std::string value = Of(SomeType(), 3);
      out.push_back(
          OneIn(3) ? value
                   : Call(Name(Pick({kF16, kBf16, kBf16, kF32, kF64, kFp8E4M3, kI8, kI32, kBool})),
                          {value}));
    }
    return absl::StrCat(" in=", absl::StrJoin(in, ","),
                        let.empty() ? "" : " let=", absl::StrJoin(let, ","),
                        " out=", absl::StrJoin(out, ","));
  }

 private:
  bool OneIn(int n) { return random_() % n == 0; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Element SomeType() { return Pick({kF32, kF32, kF32, kF32, kF32, kF64, kI32, kI64, kU8}); }

  static std::string Call(const std::string& function, const std::vector<std::string>& arguments) {
    return absl::StrCat(function, "(", absl::StrJoin(arguments, ","), ")");
  }

  std::string Define(Element type) {
    names_.emplace_back(std::string(1, static_cast<char>('a' + names_.size())), type);
    return names_.back().first;
  }

  std::string Leaf(Element type) {
    if (rank_ > 0 && OneIn(8)) return Call(Name(type), {Coordinate()});
    const auto& [name, own] = names_[random_() % names_.size()];
    return own == type ? name : Call(Name(type), {name});
  }

  std::string Coordinate() { return absl::StrCat("iota(", random_() % rank_, ")"); }

  std::string OrANumber(Element type, int depth) {
    if (!OneIn(4)) return Of(type, depth);
    return IsFloat(type) ? Pick({"0.25", "-1.5", "3", "1e-3"}) : Pick({"1", "7", "100"});
  }

  std::string Condition(int depth) {
    const char* const comparison = Pick({"gt", "ge", "lt", "le", "eq", "ne"});
    if (rank_ > 0 && OneIn(3))
      return Call(comparison,
                  {OneIn(2) ? Coordinate() : absl::StrJoin({Coordinate(), Coordinate()}, "-"),
                   OneIn(2) ? Coordinate() : OrANumber(kI64, 0)});
    const Element type = SomeType();
    return Call(comparison, {Of(type, depth), OrANumber(type, depth)});
  }

  std::string Of(Element type, int depth) {
    if (depth-- == 0) return Leaf(type);
    const bool is_float = IsFloat(type);
    switch (random_() % 10) {
      case 0:
      case 1:
        return Call(is_float ? Pick({"sum", "mean", "mean", "max", "min", "softmax"})
                             : Pick({"sum", "max", "min"}),
                    {Of(type, depth)});
      case 2:
      case 3:
        return Call(is_float ? Pick({"abs", "reciprocal", "square", "sqrt", "rsqrt", "exp", "log",
                                     "sin", "cos", "tanh", "floor", "ceil", "round", "erf", "relu",
                                     "gelu", "gelu_tanh", "silu", "sigmoid"})
                             : Pick({"neg", "abs"}),
                    {Of(type, depth)});
      case 4:
        return Call("where", {Condition(depth), Of(type, depth), OrANumber(type, depth)});
      case 5:
        return Call(type == kF32 ? Name(Pick({kBf16, kF16, kFp8E5M2})) : Name(type),
                    {Of(SomeType(), depth)});
      case 6:
        return Call(is_float && OneIn(4) ? "pow" : Pick({"minimum", "maximum"}),
                    {Of(type, depth), OrANumber(type, depth)});
      default:
        return Call("", {absl::StrJoin({Of(type, depth), OrANumber(type, depth)},
                                       is_float && OneIn(4) ? "/" : Pick({"+", "-", "*"}))});
    }
  }

  int rank_;
  std::mt19937_64& random_;
  std::vector<std::pair<std::string, Element>> names_;
};

}  // namespace

std::string RandomChain(const std::vector<Element>& operands, int rank, std::mt19937_64& random) {
  return ChainMaker(rank, random).Make(operands);
}

}  // namespace skud::test
