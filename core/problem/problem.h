#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/problem/contract.h"
#include "core/problem/operand.h"
#include "skud/plan_source.h"

namespace skud {

inline constexpr int kMaxOperands = 1024;
inline constexpr size_t kMaxProblemBytes = 256 << 10;

// An op over operands, as stated. Whether the op exists and takes them is for kernels/ to say.
struct Problem {
  std::string op;
  std::vector<Operand> operands;
  std::map<std::string, std::string> attributes;  // The op's own, in lower case.
  Contract contract;
  std::optional<OnMiss> on_miss;

  friend bool operator==(const Problem&, const Problem&) = default;
};

// Whether a word begins `name=`.
bool IsAttribute(absl::string_view word);

// An op's name as skud spells it: in lower case, and "concat" for PyTorch's "cat".
std::string OpName(absl::string_view typed);

// Splits at ASCII white space.
std::vector<std::string> SplitWords(absl::string_view text);

// Reads OP OPERAND... [name=value]..., in any letter case.
absl::StatusOr<Problem> ParseProblem(absl::string_view text);

// The text of the problem and its contract, without on_miss.
std::string ToString(const Problem& problem);

}  // namespace skud
