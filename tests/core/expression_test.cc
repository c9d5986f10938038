#include "core/problem/expression.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

// With every operator before its arguments.
std::string Shown(const Expression& expression) {
  if (expression.arguments.empty()) return expression.text;
  const auto show = [](std::string* out, const Expression& argument) { *out += Shown(argument); };
  return absl::StrCat(expression.text, "[", absl::StrJoin(expression.arguments, " ", show), "]");
}

std::string Parsed(absl::string_view text) {
  const auto expressions = ParseExpressions(text);
  return expressions.ok() ? Shown(expressions->back())
                          : std::string(expressions.status().message());
}

TEST(Expressions, HaveTheUsualPrecedence) {
  EXPECT_EQ(Parsed("a-b-c*2/4"), "-[-[a b] /[*[c 2] 4]]");
  EXPECT_EQ(Parsed("-a*-(b+1e-5)"), "*[-[a] -[+[b 1e-5]]]");
  EXPECT_EQ(Parsed("x, f( g(x_1) , .5 )"), "f[g[x_1] .5]");
}

TEST(Expressions, KeepAnIntegerExact) {
  const Expression number = ParseExpressions("9007199254740993").value()[0];
  EXPECT_TRUE(number.is_integer);
  EXPECT_EQ(static_cast<int64_t>(number.number), 9007199254740993);
  EXPECT_FALSE(ParseExpressions("2.0").value()[0].is_integer);
}

TEST(Expressions, GiveAMistakesPlaceAndWhatWasExpected) {
  EXPECT_EQ(Parsed("x+"),
            "at character 3, after \"x+\": expected a name, a number or \"(\", but found the end");
  EXPECT_EQ(Parsed("(x"),
            "at character 3, after \"(x\": expected an operator or \")\", but found the end");
  EXPECT_EQ(Parsed("x;y"),
            "at character 2, after \"x\": expected an operator or \",\", but found \";\"");
  EXPECT_THAT(Parsed("f(x,)"), HasSubstr("character 5"));
  EXPECT_THAT(Parsed("x**2"), HasSubstr("but found \"*\""));
  EXPECT_THAT(Parsed("2x"), HasSubstr("\"2x\" is not a decimal number"));
  EXPECT_THAT(ParseBindings("a=1,b").status().message(), HasSubstr("expected \"=\""));
  EXPECT_THAT(ParseNames("a,1").status().message(), HasSubstr("expected a name"));
}

TEST(Expressions, AreRefusedPastTheirLimits) {
  EXPECT_THAT(Parsed(std::string(100'000, '(')), HasSubstr("nests over"));
  EXPECT_THAT(Parsed(absl::StrJoin(std::vector<std::string>(50'000, "x"), "+")),
              HasSubstr("there are over"));
}

}  // namespace
}  // namespace skud::test
