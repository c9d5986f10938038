#include "core/definition/calculation.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

double ValueOf(const std::string& text) {
  const double values[] = {7, 2, 0, Calculation::ValueOfString("float")};
  return Ok(Calculation::Parse(text, {"A", "b", "zero", "T"}))([&](size_t i) { return values[i]; });
}

TEST(Calculations, MeanWhatTheyDoInPython) {
  const std::pair<const char*, double> cases[] = {{"A / b", 3.5},
                                                  {"A // b", 3},
                                                  {"-A // b", -4},
                                                  {"-A % 3", 2},
                                                  {"A % -3", -2},
                                                  {"7.5 // 2", 3},
                                                  {"-b ** 2", -4},
                                                  {"b ** 3 ** 2", 512},
                                                  {"b ** -1", 0.5},
                                                  {"1 + b * A - +1", 14},
                                                  {"A & (A - 1)", 6},
                                                  {"8 & 7 == 0", 1},
                                                  {"1 << b + 1", 8},
                                                  {"A >> 1 | 8 ^ 1", 11},
                                                  {"~A", -8},
                                                  {"1 < b < A", 1},
                                                  {"3 < b < A", 0},
                                                  {"A > b == 2", 1},
                                                  {"(A > b) == 2", 0},
                                                  {"b != 2", 0},
                                                  {"not A == 1", 1},
                                                  {"not zero and b", 2},
                                                  {"zero or A", 7},
                                                  {"True and not False", 1},
                                                  {"zero and A / zero", 0},
                                                  {"b < 1 < A / zero", 0},
                                                  {"A / zero if zero else b", 2},
                                                  {"b in [1, 2]", 1},
                                                  {"b not in (1, 2,)", 0},
                                                  {"A in ()", 0},
                                                  {"T == 'float'", 1},
                                                  {"T in [\"half\", \"double\"]", 0},
                                                  {"ceil(A / b)", 4},
                                                  {"math.floor(-A / b)", -4},
                                                  {"int(-A / b)", -3},
                                                  {"round(2.5)", 2},
                                                  {"min(A, b, 5) + max(A, 1)", 9},
                                                  {"log2(8) + sqrt(9) + abs(-1)", 7}};
  for (const auto& [text, value] : cases) EXPECT_EQ(ValueOf(text), value) << text;
}

TEST(Calculations, HaveNoValueWherePythonRaisesOrAnIntegerWouldBeRounded) {
  for (const char* text :
       {"A / zero", "A // zero > 1", "A % zero == 0", "not A / zero", "min(1, A / zero)",
        "A / zero in [1]", "1.5 & 1", "1 << -1", "b ** 60", "T + 1", "sqrt(-1)"})
    EXPECT_TRUE(std::isnan(ValueOf(text))) << text;
}

TEST(Calculations, NameThePlaceOfAMistake) {
  const std::pair<std::string, const char*> cases[] = {
      {"A + ", "at character 5"},           {"A > 1 && A < 9", "Python's \"and\""},
      {"A = 1", "expected \"==\""},         {"1 + ROWZ", "did you mean ROWS"},
      {"cel(A)", "did you mean ceil"},      {"ceil(A, 2)", "does not take 2 arguments"},
      {"A in 3", "takes a list"},           {"[A]", "can only follow"},
      {"A if 1", "expected \"else\""},      {"A == 'x", "closing quote"},
      {std::string(999, '('), "nests over"}};
  for (const auto& [text, words] : cases)
    EXPECT_THAT(std::string(Calculation::Parse(text, {"A", "ROWS"}).status().message()),
                testing::HasSubstr(words));
}

}  // namespace
}  // namespace skud::test
