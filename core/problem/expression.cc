#include "core/problem/expression.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

using Kind = Expression::Kind;

// The operators, the loosest first. Plain arithmetic begins at kSums, and has none but + - * /.
constexpr absl::string_view kLevels[] = {" or ",  " and ",     " not ", " < <= > >= == != in not ",
                                         " | ",   " ^ ",       " & ",   " << >> ",
                                         " + - ", " * / // % "};
constexpr size_t kNot = 2;
constexpr size_t kComparisons = 3;
constexpr size_t kSums = 8;

constexpr absl::string_view kPairs[] = {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};

// Each of its brackets takes many more calls.
constexpr int kMaxPythonNesting = 50;

bool IsOfAName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

class Parser {
 public:
  explicit Parser(absl::string_view text, bool is_python = false)
      : text_(text), is_python_(is_python) {}

  absl::StatusOr<Expression> Alone() {
    absl::StatusOr<Expression> whole = Whole();
    if (!whole.ok() || Token().empty()) return whole;
    if (Token() == "&&" || Token() == "||") return Expected("Python's \"and\" or \"or\"");
    return Expected(Token() == "=" ? "\"==\"" : "an operator");
  }

  template <typename T>
  absl::StatusOr<std::vector<T>> List(absl::StatusOr<T> (Parser::*item)(), const char* or_else) {
    std::vector<T> items;
    do {
      SKUD_ASSIGN_OR_RETURN(items.emplace_back(), (this->*item)());
    } while (Take(','));
    if (at_ < text_.size()) return Expected(or_else);
    return items;
  }

  absl::StatusOr<Expression> Name() {
    if (!IsOfAName(Next()) || absl::ascii_isdigit(Next())) return Expected("a name");
    const size_t start = at_;
    if (is_python_ && absl::StartsWith(text_.substr(at_), "math.")) at_ += 5;
    while (at_ < text_.size() && IsOfAName(text_[at_])) ++at_;
    return Node(Kind::kName, start);
  }

  absl::StatusOr<Expression> Whole() {
    if (!is_python_) return AtLevel(kSums);
    absl::StatusOr<Expression> first = AtLevel(0);
    if (!first.ok() || Token() != "if") return first;
    SKUD_ASSIGN_OR_RETURN(Expression choice, Operator());
    choice.arguments.push_back(*std::move(first));
    SKUD_ASSIGN_OR_RETURN(choice.arguments.emplace_back(), AtLevel(0));
    if (Token() != "else") return Expected("\"else\"");
    at_ += Token().size();
    SKUD_ASSIGN_OR_RETURN(choice.arguments.emplace_back(), Deeper([&] { return Whole(); }));
    return choice;
  }

  absl::StatusOr<Binding> Bound() {
    SKUD_ASSIGN_OR_RETURN(Expression name, Name());
    if (!Take('=')) return Expected("\"=\"");
    SKUD_ASSIGN_OR_RETURN(Expression value, Whole());
    return Binding{std::move(name), std::move(value)};
  }

 private:
  // After any spaces; 0 at the end.
  char Next() {
    while (at_ < text_.size() && absl::ascii_isspace(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool Take(char c) {
    if (Next() != c) return false;
    ++at_;
    return true;
  }

  // The word or the operator that comes next.
  absl::string_view Token() {
    Next();
    const absl::string_view rest = text_.substr(at_);
    if (is_python_ && std::ranges::count(kPairs, rest.substr(0, 2)) > 0) return rest.substr(0, 2);
    const size_t word = std::ranges::find_if_not(rest, IsOfAName) - rest.begin();
    return rest.substr(0, std::max<size_t>(word, 1));
  }

  bool IsNextOf(size_t level) {
    return !Token().empty() && (is_python_ || Token() != "%") &&
           absl::StrContains(kLevels[level], absl::StrCat(" ", Token(), " "));
  }

  absl::Status Expected(absl::string_view what) const {
    return MistakeAt(text_, at_,
                     absl::StrCat("expected ", what, ", but found ",
                                  at_ < text_.size() ? Quoted(text_.substr(at_, 1)) : "the end"));
  }

  // For the text from `start` to here.
  absl::StatusOr<Expression> Node(Kind kind, size_t start) {
    if (++nodes_ > kMaxExpressionNodes)
      return MistakeAt(text_, start,
                       absl::StrCat("there are over ", kMaxExpressionNodes, " terms"));
    return Expression{kind, std::string(text_.substr(start, at_ - start)), start};
  }

  absl::StatusOr<Expression> Operator() {
    const size_t length = Token().size();
    return Node(Kind::kOperator, std::exchange(at_, at_ + length));
  }

  absl::StatusOr<Expression> Deeper(absl::FunctionRef<absl::StatusOr<Expression>()> parse) {
    const int most = is_python_ ? kMaxPythonNesting : kMaxExpressionNesting;
    if (++nesting_ > most)
      return MistakeAt(text_, at_, absl::StrCat("it nests over ", most, " deep"));
    absl::StatusOr<Expression> inner = parse();
    --nesting_;
    return inner;
  }

  absl::StatusOr<Expression> AtLevel(size_t level) {
    if (level == std::size(kLevels)) return Factor();
    if (level == kComparisons) return Comparisons();
    if (level == kNot) return IsNextOf(kNot) ? Not() : Comparisons();
    absl::StatusOr<Expression> left = AtLevel(level + 1);
    while (left.ok() && IsNextOf(level)) {
      SKUD_ASSIGN_OR_RETURN(Expression both, Operator());
      both.arguments.push_back(*std::move(left));
      SKUD_ASSIGN_OR_RETURN(both.arguments.emplace_back(), AtLevel(level + 1));
      left = std::move(both);
    }
    return left;
  }

  absl::StatusOr<Expression> Not() {
    SKUD_ASSIGN_OR_RETURN(Expression negation, Operator());
    SKUD_ASSIGN_OR_RETURN(negation.arguments.emplace_back(), Deeper([&] { return AtLevel(kNot); }));
    return negation;
  }

  absl::StatusOr<Expression> Comparisons() {
    absl::StatusOr<Expression> first = AtLevel(kComparisons + 1);
    if (!first.ok() || !IsNextOf(kComparisons)) return first;
    Expression all{.kind = Kind::kComparisons, .place = first->place};
    all.arguments.push_back(*std::move(first));
    while (IsNextOf(kComparisons)) {
      SKUD_ASSIGN_OR_RETURN(Expression next, Operator());
      if (next.text == "not") {
        if (Token() != "in") return Expected("\"in\"");
        at_ += Token().size();
        next.text = "not in";
      }
      SKUD_ASSIGN_OR_RETURN(next.arguments.emplace_back(), AtLevel(kComparisons + 1));
      all.arguments.push_back(std::move(next));
    }
    return all;
  }

  absl::StatusOr<Expression> Factor() {
    const bool has_sign = Next() == '-' || (is_python_ && (Next() == '+' || Next() == '~'));
    return Deeper([&] { return has_sign ? Signed() : is_python_ ? Power() : Primary(); });
  }

  absl::StatusOr<Expression> Signed() {
    SKUD_ASSIGN_OR_RETURN(Expression sign, Operator());
    SKUD_ASSIGN_OR_RETURN(sign.arguments.emplace_back(), Factor());
    return sign;
  }

  absl::StatusOr<Expression> Power() {
    const bool is_quoted = Next() == '"' || Next() == '\'';
    absl::StatusOr<Expression> base = is_quoted                        ? String()
                                      : Next() == '(' || Next() == '[' ? Bracketed()
                                                                       : Primary();
    if (!base.ok() || Token() != "**") return base;
    SKUD_ASSIGN_OR_RETURN(Expression power, Operator());
    power.arguments.push_back(*std::move(base));
    SKUD_ASSIGN_OR_RETURN(power.arguments.emplace_back(), Factor());
    return power;
  }

  absl::StatusOr<Expression> String() {
    const size_t start = at_ + 1;
    at_ = std::min(text_.find(text_[at_], start), text_.size());
    if (at_ == text_.size()) return Expected("a closing quote");
    absl::StatusOr<Expression> string = Node(Kind::kString, start);
    ++at_;
    return string;
  }

  // A list, a tuple, or one value in parentheses.
  absl::StatusOr<Expression> Bracketed() {
    const char end = Next() == '(' ? ')' : ']';
    SKUD_ASSIGN_OR_RETURN(Expression list, Node(Kind::kList, at_++));
    while (!Take(end)) {
      SKUD_ASSIGN_OR_RETURN(list.arguments.emplace_back(), Whole());
      if (end == ')' && list.arguments.size() == 1 && Take(end))
        return std::move(list.arguments[0]);
      if (!Take(',') && Next() != end)
        return Expected(absl::StrCat("an operator, \",\" or ", Quoted({&end, 1})));
    }
    return list;
  }

  absl::StatusOr<Expression> Primary() {
    if (Take('(')) {
      absl::StatusOr<Expression> inner = Whole();
      return !inner.ok() || Take(')') ? std::move(inner) : Expected("an operator or \")\"");
    }
    if (absl::ascii_isdigit(Next()) || Next() == '.') return Numeral();
    if (!IsOfAName(Next())) return Expected("a name, a number or \"(\"");
    absl::StatusOr<Expression> name = Name();
    if (!name.ok() || !Take('(')) return name;
    name->kind = Kind::kCall;
    do {
      SKUD_ASSIGN_OR_RETURN(name->arguments.emplace_back(), Whole());
    } while (Take(','));
    return Take(')') ? std::move(name) : Expected("an operator, \",\" or \")\"");
  }

  absl::StatusOr<Expression> Numeral() {
    const size_t start = at_;
    const auto goes_on = [&](char c) {
      const bool is_sign = c == '+' || c == '-';
      return IsOfAName(c) || c == '.' || (is_sign && absl::ascii_tolower(text_[at_ - 1]) == 'e');
    };
    while (at_ < text_.size() && goes_on(text_[at_])) ++at_;
    SKUD_ASSIGN_OR_RETURN(Expression numeral, Node(Kind::kNumber, start));
    const absl::StatusOr<Number> number = ParseScalar(numeral.text, Element::kF64);
    if (!number.ok()) return MistakeAt(text_, start, number.status().message());
    numeral.number = *number;
    numeral.is_integer = std::ranges::all_of(numeral.text, absl::ascii_isdigit);
    return numeral;
  }

  const absl::string_view text_;
  const bool is_python_;
  size_t at_ = 0;
  int nodes_ = 0;
  int nesting_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Expression>> ParseNames(absl::string_view text) {
  return Parser(text).List(&Parser::Name, "\",\"");
}

absl::StatusOr<std::vector<Expression>> ParseExpressions(absl::string_view text) {
  return Parser(text).List(&Parser::Whole, "an operator or \",\"");
}

absl::StatusOr<std::vector<Binding>> ParseBindings(absl::string_view text) {
  return Parser(text).List(&Parser::Bound, "an operator or \",\"");
}

absl::StatusOr<Expression> ParsePython(absl::string_view text) {
  return Parser(text, /*is_python=*/true).Alone();
}

absl::Status MistakeAt(absl::string_view text, size_t place, absl::string_view what) {
  constexpr size_t kShown = 24;
  const size_t start = place - std::min(place, kShown);
  const std::string after = absl::StrCat(
      ", after ", Quoted(absl::StrCat(start > 0 ? "..." : "", text.substr(start, place - start))));
  return Invalid("at character ", place + 1, place > 0 ? after : "", ": ", what);
}

}  // namespace skud
