#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/substitute.h"
#include "tests/support/twins.h"

namespace skud::test {
namespace {

class CudaNumbers : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> found = FirstGpu();
    if (!found) GTEST_SKIP() << "there is no GPU";
    gpu_ = *found;
  }

  DeviceInfo gpu_;
};

ElementBits BitsOf(Element element, Number value) {
  return Encode(element, value).value_or(ElementBits{});
}

// Both are NaN, or they are within that many steps of each other.
bool AreClose(Element element, ElementBits a, ElementBits b, int64_t steps = 0) {
  if (std::isnan(Decode(element, a))) return std::isnan(Decode(element, b));
  return std::abs(static_cast<int64_t>(a[0] - b[0])) <= steps;
}

// Under the emulation both sides are the twins, so those are also held against other arithmetic.
TEST_F(CudaNumbers, EachPieceOfPtxAgreesWithItsTwin) {
  const Task task = TwinsTask(gpu_);
  const Numbers a = ValuesOf(Element::kF32);
  const Numbers b = ValuesOf(Element::kF32, 1);
  const Numbers out = OutputOf(task, TwinsRecipe(task), {a, b});
  for (uint64_t i = 0; i < kCount; ++i) {
    const Number x = Decode(Element::kF32, a[i]);
    const Number y = Decode(Element::kF32, b[i]);
    const auto expect = [&](Piece piece, Element element, std::optional<Number> right,
                            int steps = 0) {
      const ElementBits ptx = out[2 * i * kPieces + piece];
      const ElementBits twin = out[(2 * i + 1) * kPieces + piece];
      const std::optional<ElementBits> exact = right ? Encode(element, *right) : twin;
      if (AreClose(element, ptx, twin, steps) &&
          AreClose(element, twin, exact.value_or(twin), steps / 2))
        return;
      FAIL() << "piece " << int{piece} << " of " << x << " and " << y << " is " << ptx[0]
             << ", and its twin " << twin[0];
    };
    // The twins' flushes and saturations are left to the comparison with the PTX.
    const auto if_normal = [&](Number value) {
      const bool is_normal =
          std::isnormal(static_cast<float>(value)) && std::isnormal(static_cast<float>(x));
      return is_normal ? std::optional(value) : std::nullopt;
    };
    expect(kFromF16, Element::kF32, Decode(Element::kF16, {i}));
    expect(kToF16, Element::kF16, x);
    expect(kToBf16, Element::kBf16, x);
    // A pair, and then the first alone.
    const auto fp8 = [&](Element element) {
      const auto code = [&](Number value) {
        const Number largest = LimitsOf(element).largest;
        return std::isnan(value) ? 0x7F : BitsOf(element, std::clamp(value, -largest, largest))[0];
      };
      return static_cast<Number>(code(x) << 16 | code(y) << 8 | code(x));
    };
    expect(kToE4m3, Element::kI32, fp8(Element::kFp8E4M3));
    expect(kToE5m2, Element::kI32, fp8(Element::kFp8E5M2));
    expect(kPair, Element::kI32, static_cast<int32_t>(b[i][0] << 16 | (a[i][0] & 0xFFFF)));
    const bool has_nan = std::isnan(x) || std::isnan(y);
    expect(kMax, Element::kF32,
           x == y ? std::nullopt : std::optional(has_nan ? NAN : std::max(x, y)));
    expect(kMin, Element::kF32,
           x == y ? std::nullopt : std::optional(has_nan ? NAN : std::min(x, y)));
    expect(kExp2, Element::kF32, if_normal(std::exp2(x)), 2);
    expect(kReciprocal, Element::kF32, if_normal(1 / x), 2);
    expect(kRsqrt, Element::kF32, if_normal(1 / std::sqrt(x)), 2);
    if (HasFailure()) return;
  }
}

TEST_F(CudaNumbers, SixteenBitFunctionsAreRightOnEveryInput) {
  for (const Element element : {Element::kF16, Element::kBf16}) {
    for (const char* op : {"gelu", "gelu_tanh", "silu", "sigmoid"})
      ExpectRightOnAllValues(gpu_, op, element, 1);
  }
}

// Each row is one value and a companion, so the exponential, the ratio and the root see them all.
TEST_F(CudaNumbers, SixteenBitFoldsAreRightOnEveryInput) {
  for (const Element element : {Element::kF16, Element::kBf16}) {
    const auto expect = [&](const char* pattern, Number companion, int parameters = 0) {
      std::vector<Numbers> inputs(1 + parameters, Numbers(3, BitsOf(element, 1)));
      inputs[0].clear();
      for (const ElementBits& x : ValuesOf(element)) {
        // Past this a square overflows f32, as it does for PyTorch.
        const bool is_too_big = parameters > 0 && std::abs(Decode(element, x)) > 1e19;
        const ElementBits other = BitsOf(element, companion);
        inputs[0].insert(inputs[0].end(), {is_too_big ? other : x, other, other});
      }
      ExpectRightOn(TaskOf(absl::Substitute(pattern, Name(element), kCount), gpu_), inputs);
    };
    expect("softmax $0:$1x3 dim=1", 0);
    expect("log_softmax $0:$1x3 dim=1", 0);
    expect("logsumexp $0:$1x3 dims=1", 0);
    expect("mean $0:$1x3 dims=1", 0);
    expect("rms_norm $0:$1x3 $0:3", 0, 1);
    expect("layer_norm $0:$1x3 $0:3 $0:3", 0.5, 2);
  }
}

TEST_F(CudaNumbers, AtomicSumsKeepSubnormals) {
  const Task task = TaskOf("index_add f32:2 i32:3 f32:3 dim=0 deterministic=false", gpu_);
  const std::vector<Candidate> all = Ok(Catalog().Candidates(task));
  const auto atomic = std::ranges::find_if(
      all, [](const Candidate& one) { return !one.recipe.guarantee.deterministic; });
  ASSERT_NE(atomic, all.end());
  // As bits, these are the least subnormals.
  EXPECT_EQ(OutputOf(task, atomic->recipe, {{{1}, {2}}, {{0}, {0}, {1}}, {{4}, {8}, {0}}}),
            (Numbers{{13}, {2}}));
}

}  // namespace
}  // namespace skud::test
