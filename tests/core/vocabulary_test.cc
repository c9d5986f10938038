#include <gtest/gtest.h>

#include "core/base/lru_cache.h"
#include "core/problem/contract.h"
#include "core/problem/names.h"

namespace skud {
namespace {

constexpr KernelSku kGemm{Category::kGemm,
                          0,
                          Element::kBf16,
                          Element::kF32,
                          Layout::kRcr,
                          Epilogue::kBiasGelu,
                          Arch::kSm90a,
                          Backend::kCublas,
                          {MathPrecision::kBf16, Element::kF32, false, true}};

TEST(KernelSku, HasAPinnedTextAndHash) {
  EXPECT_EQ(ToString(kGemm),
            "gemm.0 bf16 aux=f32 rcr bias_gelu sm90a cublas (bf16 math, f32 sums, deterministic)");
  EXPECT_EQ(StableHash(kGemm), 0xD8F01C05A9636FC8);
}

TEST(KernelSku, ComparesAndHashesByEveryField) {
  std::vector<KernelSku> others(12, kGemm);
  others[0].category = Category::kScan;
  others[1].op = 1;
  others[2].element = Element::kF16;
  others[3].aux_element.reset();
  others[4].layout = Layout::kRrr;
  others[5].epilogue.reset();
  others[6].arch = Arch::kSm80;
  others[7].backend = Backend::kBespoke;
  others[8].precision_guarantee.math_precision = MathPrecision::kTf32;
  others[9].precision_guarantee.accumulator = Element::kF64;
  others[10].precision_guarantee.bit_stable_on_same_hardware = true;
  others[11].precision_guarantee.deterministic = false;
  for (const KernelSku& other : others) {
    EXPECT_NE(other, kGemm);
    EXPECT_NE(std::hash<KernelSku>()(other), std::hash<KernelSku>()(kGemm));
  }
}

TEST(Names, SayWhenAValueIsUnknown) {
  EXPECT_EQ(Name(Element{99}), "unknown(99)");
  EXPECT_EQ(Name(Backend{}), "unknown(0)");
  EXPECT_EQ(Name(Arch{7}), "unknown(7)");
}

TEST(Arch, CoversAnyThatNvrtcMayKnow) {
  EXPECT_EQ(Name(CudaArch(9, 0)), "sm90a");
  EXPECT_EQ(Name(CudaArch(12, 1)), "sm121");
  EXPECT_EQ(ParseArch("SM_89").value_or(Arch{}), Arch::kSm89);
  EXPECT_FALSE(ParseArch("sm70").ok());
}

TEST(Contract, NamesTheTermThatAKernelBreaks) {
  KernelSku sku = kGemm;
  EXPECT_EQ(BrokenTerm({}, sku, 64 << 20), std::nullopt);
  EXPECT_EQ(BrokenTerm({}, sku, (64 << 20) + 1), "workspace=67108864");
  EXPECT_EQ(BrokenTerm({.bit_stable = true}, sku, 0), "bit_stable=true");
  EXPECT_EQ(BrokenTerm({.backend = Backend::kCpu}, sku, 0), "backend=cpu");
  sku.precision_guarantee = {MathPrecision::kTf32, Element::kF32, false, false};
  EXPECT_EQ(BrokenTerm({}, sku, 0), "math=off");
  EXPECT_EQ(BrokenTerm({.allow_tf32 = true}, sku, 0), "deterministic=true");
  EXPECT_EQ(BrokenTerm({.allow_tf32 = true, .deterministic = false}, sku, 0), std::nullopt);
}

TEST(DeriveGuarantee, FollowsAtomicsAndFragments) {
  const auto derive = [](std::vector<Type> types) {
    return DeriveGuarantee(Element::kF32, Element::kF32, types);
  };
  const auto atomic = [](Element element) {
    return Type::Pointer(Type::Atomic(Type::Scalar(element)));
  };
  const auto fragment = [](MatrixRole role, Element element) {
    return Type::Matrix({role, 16, 8, 8, element});
  };
  EXPECT_EQ(derive({atomic(Element::kI32)}),
            (PrecisionGuarantee{MathPrecision::kF32, Element::kF32, true, true}));
  EXPECT_EQ(derive({atomic(Element::kF32)}),
            (PrecisionGuarantee{MathPrecision::kF32, Element::kF32, false, false}));
  EXPECT_EQ(derive({fragment(MatrixRole::kA, Element::kF32)}),
            (PrecisionGuarantee{MathPrecision::kTf32, Element::kF32, false, true}));
  EXPECT_EQ(derive({fragment(MatrixRole::kB, Element::kI8),
                    fragment(MatrixRole::kAccumulator, Element::kI32)}),
            (PrecisionGuarantee{MathPrecision::kInt8, Element::kI32, true, true}));
}

TEST(LruCache, ForgetsWhatWasUsedLongestAgo) {
  LruCache<int> cache(3);
  cache.Put("a", 1);
  cache.Put("b", 2);
  ASSERT_NE(cache.Find("a"), nullptr);
  cache.Put("c", 3, /*weight=*/2);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_EQ(*cache.Find("a"), 1);
  cache.Put("too heavy", 4, /*weight=*/4);
  EXPECT_EQ(cache.Find("too heavy"), nullptr);
}

}  // namespace
}  // namespace skud
