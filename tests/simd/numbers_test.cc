#include "tests/support/numbers.h"

#include <bit>
#include <random>

#include "absl/strings/str_cat.h"
#include "kernels/ops.h"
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

// A sampler searches such sums for a random number.
TEST_P(VectorMath, RunningSumsOfProbabilitiesNeverFallNorMoveOnAZero) {
  std::mt19937 random(0);
  for (const auto& [rows, length, dim] : {std::tuple(1, 40'000, 1), std::tuple(17, 30, 1),
                                          std::tuple(17, 250, 1), std::tuple(9, 9'000, 0)}) {
    const Task task = TaskOf(absl::StrCat("cumsum f32:", dim == 1 ? rows : length, "x",
                                          dim == 1 ? length : rows, " dim=", dim),
                             cpu_);
    Numbers terms(rows * length);
    for (ElementBits& term : terms)
      term[0] = random() % 2 * std::bit_cast<uint32_t>(static_cast<float>(random()) / 430'000);
    const int step = dim == 1 ? 1 : rows;
    for (const Candidate& candidate : Ok(Catalog().Candidates(task))) {
      // The bits of floats that are not negative are in their order.
      const Numbers sums = OutputOf(task, candidate.recipe, {terms});
      for (int i = step; i < rows * length; ++i) {
        if (dim == 1 && i % length == 0) continue;
        ASSERT_TRUE(terms[i][0] == 0 ? sums[i] == sums[i - step] : sums[i] >= sums[i - step])
            << ToString(task.call.problem) << ", " << candidate.name() << ", at " << i;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, VectorMath,
                         testing::Values(Build{"avx512"}, Build{"avx2"}, Build{"generic"}),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace skud::test
