#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/problem/expression.h"

namespace skud {

// An expression with Python's meaning, over numbered variables. Truth is 1 or 0.
class Calculation {
 public:
  // Up to this, every integer is exact.
  static constexpr double kLargest = 0x1p53;

  using Variables = absl::FunctionRef<double(size_t number)>;

  // InvalidArgument gives the place of a mistake. A variable's number is its place in `names`.
  static absl::StatusOr<Calculation> Parse(absl::string_view text,
                                           const std::vector<std::string>& names);

  // For a part of the expression that `text` spells.
  static absl::StatusOr<Calculation> Of(const Expression& part, absl::string_view text,
                                        const std::vector<std::string>& names);

  // What stands for a string. It can only be compared.
  static double ValueOfString(absl::string_view string);

  // NaN where Python would raise an error, or a step passes kLargest.
  double operator()(Variables variables) const { return Evaluate(root_, variables); }

  const std::string& text() const { return text_; }
  const std::set<size_t>& variables() const { return variables_; }
  bool is_variable() const { return root_.kind == Node::Kind::kVariable; }

 private:
  struct Node {
    enum class Kind : uint8_t { kConstant, kVariable, kFold, kAnd, kOr, kIf, kComparisons, kIn };

    Kind kind = Kind::kConstant;
    double value = 0;  // A constant; a variable's number; or for kIn, the result if it is there.
    double (*function)(double, double) = nullptr;  // Of one or two arguments, or folded over more.
    std::vector<Node> arguments;
  };

  class Resolver;

  static double Evaluate(const Node& node, Variables variables);
  static double Compare(const Node& node, Variables variables);

  std::string text_;
  std::set<size_t> variables_;
  Node root_;
};

}  // namespace skud
