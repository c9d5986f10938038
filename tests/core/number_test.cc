#include "core/problem/number.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "kernels/common/portable/half.cuh"

namespace skud {
namespace {

std::optional<uint64_t> BitsOf(Element element, Number value) {
  const std::optional<ElementBits> bits = Encode(element, value);
  return bits ? std::optional((*bits)[0]) : std::nullopt;
}

TEST(Encode, RoundsToNearestAndTiesToEven) {
  EXPECT_EQ(BitsOf(Element::kF16, 2049), 0x6800);
  EXPECT_EQ(BitsOf(Element::kF16, 2051), 0x6802);
  EXPECT_EQ(BitsOf(Element::kF16, 0x1p-25L), 0);
  EXPECT_EQ(BitsOf(Element::kF16, 0x1.1p-25L), 1);
  EXPECT_EQ(BitsOf(Element::kBf16, 3.14), 0x4049);
  EXPECT_EQ(BitsOf(Element::kFp8E4M3, 448), 0x7E);
  EXPECT_EQ(BitsOf(Element::kFp8E5M2, -2), 0xC0);
  EXPECT_EQ(BitsOf(Element::kF32, 0.1), std::bit_cast<uint32_t>(0.1F));
  EXPECT_EQ(BitsOf(Element::kF64, 4.9e-324), 1);
  EXPECT_EQ(BitsOf(Element::kF32, -0.0), 0x80000000);
}

TEST(Encode, RefusesWhatTheElementCannotHold) {
  EXPECT_EQ(BitsOf(Element::kF16, 65519), 0x7BFF);
  EXPECT_EQ(BitsOf(Element::kF16, 65520), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kF16, 1e300), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kFp8E4M3, 465), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kFp8E4M3, INFINITY), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kS4, -8), 8);
  EXPECT_EQ(BitsOf(Element::kS4, 8), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kU32, -1), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kBool, 2), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kI32, 1.5), std::nullopt);
  EXPECT_EQ(BitsOf(Element::kI32, NAN), std::nullopt);
}

TEST(Decode, InvertsEncodeForEveryNarrowValue) {
  for (const Element element : {Element::kFp8E4M3, Element::kFp8E5M2, Element::kF16, Element::kBf16,
                                Element::kI16, Element::kU4}) {
    for (uint64_t bits = 0; bits < uint64_t{1} << Bits(element); ++bits) {
      const Number value = Decode(element, {bits, 0});
      if (std::isnan(value)) continue;
      ASSERT_EQ(BitsOf(element, value), bits) << Name(element);
    }
  }
}

TEST(ParseScalar, KeepsIntegersOutOfDoubles) {
  EXPECT_EQ(ParseScalar("9007199254740993", Element::kI64).value_or(0), 9007199254740993.0L);
  EXPECT_EQ(ParseScalar("1e3", Element::kI16).value_or(0), 1000);
  EXPECT_TRUE(std::signbit(ParseScalar("-0", Element::kF32).value_or(0)));
  EXPECT_TRUE(std::isinf(ParseScalar("-inf", Element::kF16).value_or(0)));
  for (const char* text :
       {"9223372036854775808", "-9223372036854775809", "9007199254740993.0", "", "1,5", "0x10"}) {
    EXPECT_FALSE(ParseScalar(text, Element::kI64).ok()) << text;
  }
  EXPECT_FALSE(ParseScalar("1e999", Element::kF64).ok());
}

// The kernels' conversions share no code with Encode and Decode.
template <typename T>
void ExpectConversionsAgree(Element element) {
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    const float value = portable::Widen(T{static_cast<uint16_t>(bits)});
    ASSERT_EQ(std::isnan(value), std::isnan(Decode(element, {bits, 0})));
    if (std::isnan(value)) continue;
    ASSERT_EQ(value, Decode(element, {bits, 0}));
    const auto halfway = static_cast<float>((Number{value} + Decode(element, {bits + 1, 0})) / 2);
    for (const float near :
         {value, halfway, std::nextafter(halfway, 0.0F), std::nextafter(halfway, 2 * halfway)}) {
      const std::optional<uint64_t> want = BitsOf(element, near);
      if (!want || std::isnan(near)) continue;
      ASSERT_EQ(portable::Narrow<T>(near).bits, *want) << near;
    }
  }
  EXPECT_TRUE(std::isinf(portable::Widen(portable::Narrow<T>(3.4e38F))));
  EXPECT_TRUE(std::isnan(portable::Widen(portable::Narrow<T>(NAN))));
}

TEST(PortableHalf, AgreesWithEncodeAtEveryValueAndTie) {
  ExpectConversionsAgree<portable::F16>(Element::kF16);
  ExpectConversionsAgree<portable::Bf16>(Element::kBf16);
}

}  // namespace
}  // namespace skud
