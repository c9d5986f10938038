#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/problem/number.h"

// Arithmetic as people write it. This knows the syntax alone, and no name's meaning.

namespace skud {

inline constexpr int kMaxExpressionNodes = 4096;  // In one text.
inline constexpr int kMaxExpressionNesting = 600;

struct Expression {
  enum class Kind : uint8_t {
    kNumber,
    kName,
    kCall,
    kOperator,
    // Only Python's have these.
    kString,
    kList,
    kComparisons,  // A first value, and then an operator with one argument for each further one.
  };

  Kind kind = Kind::kNumber;
  std::string text;  // As it was written: the number, the name, the function or the operator.
  size_t place = 0;  // Of that, in characters from 0.
  std::vector<Expression> arguments;  // An operator has one or two, and `if` three, as written.
  Number number = 0;
  bool is_integer = false;  // The number has digits alone.
};

struct Binding {
  Expression name;
  Expression value;
};

// Each reads one or more of its kind, with commas between. InvalidArgument gives the place of a
// mistake, and what was expected there.
absl::StatusOr<std::vector<Expression>> ParseNames(absl::string_view text);
absl::StatusOr<std::vector<Expression>> ParseExpressions(absl::string_view text);
absl::StatusOr<std::vector<Binding>> ParseBindings(absl::string_view text);  // NAME=EXPRESSION

// The part of Python that computes with numbers: arithmetic, bits, comparisons, logic, `in` a list,
// `if else` and calls.
absl::StatusOr<Expression> ParsePython(absl::string_view text);

// InvalidArgument that shows a place in `text`, and then says `what`.
absl::Status MistakeAt(absl::string_view text, size_t place, absl::string_view what);

}  // namespace skud
