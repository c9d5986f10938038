#include "core/problem/problem.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/problem/names.h"

namespace skud {
namespace {

absl::Status SetAttribute(Problem& problem, const std::string& name, absl::string_view value) {
  if (name == "on_miss") {
    SKUD_ASSIGN_OR_RETURN(problem.on_miss, ParseName<OnMiss>("choice", value));
  } else if (std::ranges::count(ContractTermNames(), name) > 0) {
    return SetTerm(problem.contract, name, value);
  } else {
    problem.attributes[name] = absl::AsciiStrToLower(value);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsAttribute(absl::string_view word) {
  const size_t equals = word.find('=');
  return equals != absl::string_view::npos && equals > 0 &&
         std::ranges::all_of(word.substr(0, equals),
                             [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string OpName(absl::string_view typed) {
  return absl::EqualsIgnoreCase(typed, "cat") ? "concat" : absl::AsciiStrToLower(typed);
}

std::vector<std::string> SplitWords(absl::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r\n\f\v"), absl::SkipEmpty());
}

absl::StatusOr<Problem> ParseProblem(absl::string_view text) {
  if (text.size() > kMaxProblemBytes) {
    return Invalid("a problem of ", text.size(), " bytes is over the limit of ", kMaxProblemBytes);
  }
  SKUD_RETURN_IF_ERROR(CheckAscii(text));
  const std::vector<std::string> words = SplitWords(text);
  if (words.empty()) return Invalid("the problem is empty; expected OP OPERAND... [name=value]...");

  if (absl::StrContains(words[0], '.'))
    return Invalid(
        Quoted(words[0]),
        " is no op; if it is a function, only a program that calls it can plan or run it");

  Problem problem{.op = OpName(words[0])};
  std::set<std::string> seen;
  for (const absl::string_view word : std::span(words).subspan(1)) {
    if (!IsAttribute(word)) {
      if (problem.operands.size() == kMaxOperands) {
        return Invalid("more than the limit of ", kMaxOperands, " operands");
      }
      absl::StatusOr<Operand> operand = ParseOperand(word);
      if (!operand.ok() && !seen.empty())
        return Invalid(operand.status().message(),
                       "; if it is part of an attribute, leave out the spaces");
      SKUD_ASSIGN_OR_RETURN(problem.operands.emplace_back(), std::move(operand));
      continue;
    }
    const size_t equals = word.find('=');
    const std::string name = absl::AsciiStrToLower(word.substr(0, equals));
    if (!seen.insert(name).second) return Invalid("attribute ", Quoted(name), " is repeated");
    SKUD_RETURN_IF_ERROR(InContext(name, SetAttribute(problem, name, word.substr(equals + 1))));
  }
  return problem;
}

std::string ToString(const Problem& problem) {
  std::string text = problem.op;
  for (const Operand& operand : problem.operands) absl::StrAppend(&text, " ", ToString(operand));
  for (const auto& [name, value] : problem.attributes) {
    absl::StrAppend(&text, " ", name, "=", value);
  }
  for (const std::string& term : StatedTerms(problem.contract)) absl::StrAppend(&text, " ", term);
  return text;
}

}  // namespace skud
