#include "tests/support/numbers.h"

#include "tests/simd/builds.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

class VectorMath : public BuildTest {
 protected:
  void ExpectRight(const std::string& op, Element element, int operands,
                   const std::string& rest = "") const {
    ExpectRightOnAllValues(cpu_, op, element, operands, rest);
  }
};

TEST_P(VectorMath, FunctionsAreWithinToleranceOverTheirWholeRange) {
  for (const Element element : {Element::kF32, Element::kF64}) {
    for (const char* op : {"exp", "log", "tanh", "erf", "sin", "cos", "gelu", "gelu_tanh",
                           "sigmoid", "sqrt", "floor", "ceil", "round"})
      ExpectRight(op, element, 1);
    ExpectRight("pow", element, 2);
  }
}

TEST_P(VectorMath, NarrowFloatsAreRightOnEveryInput) {
  for (const Element element : {Element::kF16, Element::kBf16}) {
    for (const char* op : {"exp", "gelu", "silu"}) ExpectRight(op, element, 1);
    ExpectRight("mul", element, 2);
  }
}

// Each element is cast to and from f32 and one other. SKUD_TEST_ALL_VARIANTS tries every pair.
TEST_P(VectorMath, CastsAreExact) {
  std::vector<Element> reals;
  for (int number = 1; number <= static_cast<int>(Element::kC128); ++number) {
    if (Ok(FindOp("cast"))->elements.contains(static_cast<Element>(number)))
      reals.push_back(static_cast<Element>(number));
  }
  const bool wants_all = std::getenv("SKUD_TEST_ALL_VARIANTS") != nullptr;
  for (size_t i = 0; i < reals.size(); ++i) {
    for (size_t j = 0; j < reals.size(); ++j) {
      if (wants_all || reals[i] == Element::kF32 || reals[j] == Element::kF32 ||
          j == (i + cpu_.host.vector_bytes / 16) % reals.size())
        ExpectRight("cast", reals[i], 1, " to=" + Name(reals[j]));
    }
  }
}

TEST_P(VectorMath, LongSumsLoseNothingToTheirLength) { ExpectAccurate(cpu_, 5'000'000, 1); }

INSTANTIATE_TEST_SUITE_P(, VectorMath,
                         testing::Values(Build{"avx512"}, Build{"avx2"}, Build{"generic"}),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace skud::test
