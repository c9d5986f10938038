#include "core/expression.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

using Kind = Expression::Kind;

// The operators that take two sides, the loosest first.
constexpr absl::string_view kLevels[] = {"+-", "*/"};

bool IsOfAName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

class Parser {
 public:
  explicit Parser(absl::string_view text) : text_(text) {}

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
    while (at_ < text_.size() && IsOfAName(text_[at_])) ++at_;
    return Node(Kind::kName, start);
  }

  absl::StatusOr<Expression> Whole() { return AtLevel(0); }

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

  absl::StatusOr<Expression> AtLevel(size_t level) {
    if (level == std::size(kLevels)) return Factor();
    absl::StatusOr<Expression> left = AtLevel(level + 1);
    while (left.ok() && std::ranges::count(kLevels[level], Next()) > 0) {
      SKUD_ASSIGN_OR_RETURN(Expression both, Node(Kind::kOperator, at_++));
      both.arguments.push_back(*std::move(left));
      SKUD_ASSIGN_OR_RETURN(both.arguments.emplace_back(), AtLevel(level + 1));
      left = std::move(both);
    }
    return left;
  }

  absl::StatusOr<Expression> Factor() {
    if (++nesting_ > kMaxExpressionNesting)
      return MistakeAt(text_, at_, absl::StrCat("it nests over ", kMaxExpressionNesting, " deep"));
    absl::StatusOr<Expression> factor = Next() == '-' ? Negated() : Primary();
    --nesting_;
    return factor;
  }

  absl::StatusOr<Expression> Negated() {
    SKUD_ASSIGN_OR_RETURN(Expression minus, Node(Kind::kOperator, at_++));
    SKUD_ASSIGN_OR_RETURN(minus.arguments.emplace_back(), Factor());
    return minus;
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

absl::Status MistakeAt(absl::string_view text, size_t place, absl::string_view what) {
  constexpr size_t kShown = 24;
  const size_t start = place - std::min(place, kShown);
  const std::string after = absl::StrCat(
      ", after ", Quoted(absl::StrCat(start > 0 ? "..." : "", text.substr(start, place - start))));
  return Invalid("at character ", place + 1, place > 0 ? after : "", ": ", what);
}

}  // namespace skud
