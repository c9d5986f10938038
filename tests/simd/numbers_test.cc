#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_cat.h"
#include "kernels/compiler.h"
#include "runtime/cpu_device.h"
#include "tests/simd/builds.h"
#include "tests/support/kernel_checks.h"
#include "tuner/worker/reference_check.h"

namespace skud::test {
namespace {

using Numbers = std::vector<ElementBits>;

constexpr int64_t kCount = 1 << 16;

// Every value of a narrow element. For a wide one: any bits, everyday sizes, the floats that are
// nearest to multiples of a quarter turn, halves, and the ends of every range.
Numbers ValuesOf(Element element, uint64_t seed = 0) {
  std::mt19937_64 random(seed);
  std::vector<Number> edges{0, INFINITY, NAN, 1, 2, 0.5, 88.7, 88.8, 103.9, 709.7, 709.8, 745.1};
  for (int bits = -1074; bits < 1024; bits += std::abs(bits) < 160 ? 1 : 7) {
    const Number power = std::ldexp(Number{1}, bits);
    edges.insert(edges.end(), {power, power - 1, power * 1.5});
  }
  Numbers values;
  for (int64_t i = 0; i < kCount; ++i) {
    const Number sign = random() % 2 == 0 ? 1 : -1;
    const Number fraction = std::ldexp(static_cast<Number>(random()), -64);
    const Number choices[] = {fraction * 2,
                              fraction * 16,
                              fraction * 120,
                              edges[i / 8 % edges.size()],
                              std::numbers::pi_v<Number> / 2 * (random() >> (44 + random() % 20)),
                              static_cast<Number>(random() % 1000) / 2};
    ElementBits bits{Bits(element) <= 16 ? i * (2 * seed + 1) : random()};
    if (Bits(element) > 16 && i % 8 < std::ssize(choices))
      bits = Encode(element, sign * choices[i % 8]).value_or(bits);
    bits[0] &= element == Element::kBool ? 1 : ~uint64_t{0} >> (64 - Bits(element));
    values.push_back(bits);
  }
  return values;
}

class VectorMath : public BuildTest {
 protected:
  // The default variant's output.
  Numbers Run(const Task& task, const std::vector<Numbers>& inputs) const {
    const Recipe recipe = Ok(Catalog().Candidates(task, 1))[0].recipe;
    for (const auto& [binary, status] : CompileMissing(std::vector{&recipe}, cpu_, TestBinaries()))
      throw std::runtime_error(status.ToString());
    std::vector<Memory> memory;
    Pointers pointers;
    for (const Tensor& tensor : task.call.tensors) {
      const int size = Bits(tensor.view.element) / 8;
      const size_t slot = memory.size();
      pointers.push_back(
          memory.emplace_back(Ok(AllocateOnHost(tensor.view.storage_bytes()))).get());
      for (size_t i = 0; slot < inputs.size() && i < inputs[slot].size(); ++i)
        std::memcpy(memory[slot].get() + i * size, inputs[slot][i].data(), size);
    }
    const Memory workspace = Ok(AllocateOnHost(recipe.workspace_bytes));
    pointers.push_back(workspace.get());
    const Binaries binaries = TestBinaries().FindAll(recipe.program.steps).value_or(Binaries{});
    EXPECT_EQ(OpenCpu(2)->Run(recipe.program, binaries, pointers), absl::OkStatus());
    const Operand& out = task.call.tensors.back().view;
    Numbers results(out.elements());
    for (size_t i = 0; i < results.size(); ++i)
      std::memcpy(results[i].data(), memory.back().get() + i * Bits(out.element) / 8,
                  Bits(out.element) / 8);
    return results;
  }

  // Holds every element against the op's reference, and a zero's sign against the reference's too.
  void ExpectRight(const std::string& op, Element element, int operands,
                   const std::string& rest = "") const {
    std::string problem = op;
    std::vector<Numbers> inputs;
    for (int i = 0; i < operands; ++i) {
      absl::StrAppend(&problem, " ", Name(element), ":", kCount);
      inputs.push_back(ValuesOf(element, i * 12345));
      std::rotate(inputs[i].begin(), inputs[i].begin() + i * 8 * 13, inputs[i].end());
      if (i > 0)
        std::shuffle(inputs[i].begin(), inputs[i].begin() + kCount / 2, std::mt19937_64(i));
    }
    const Task task = TaskOf(problem + rest, cpu_);
    const Numbers results = Run(task, inputs);
    const Element out = task.call.view(operands).element;
    const ReadElement read{[&](int operand, const Dims& at) { return inputs[operand][at[0]]; }};
    for (int64_t i = 0; i < kCount; ++i) {
      const Expected expected = task.call.op->reference(task.call, operands, {i}, read);
      const auto got = static_cast<double>(Decode(out, results[i]));
      const bool keeps_sign = expected.value != 0 || got != 0 ||
                              Decode(element, inputs[0][i]) != 0 ||
                              std::signbit(got) == std::signbit(expected.value.value_or(0));
      ASSERT_TRUE(Agrees(out, results[i], expected) && keeps_sign)
          << problem << rest << " of " << Decode(element, inputs[0][i]) << " and "
          << Decode(element, inputs.back()[i]) << " is " << got << ", not "
          << expected.value.value_or(static_cast<double>(Decode(out, expected.bits)));
    }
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
