#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "runtime/packing.h"
#include "runtime/pointer_rules.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

TEST(PackedArguments, LaysOutTypesAndPatchesPointers) {
  const Type i16 = Type::Scalar(Element::kI16);
  const Type span = Type::Aggregate(Type::Pointer(i16));
  const std::vector<Argument> arguments{{Type::Scalar(Element::kU8), {{7}}},
                                        {Type::Array(span, 2), {{6, 1}, {50}, {-2, 0}, {60}}},
                                        {Type::Array(i16, 3), {{1}, {-2}, {3}}},
                                        {Type::Scalar(Element::kC128), {{8}, {9}}}};
  const PackedArguments packed = Ok(PackedArguments::Pack(arguments, 2));
  std::array<char, 64> memory{};
  void* const pointers[] = {&memory[10], &memory[20]};
  struct {
    uint8_t scalar;
    std::array<std::pair<char*, int64_t>, 2> spans;
    std::array<int16_t, 3> numbers;
    alignas(16) std::array<int64_t, 2> wide;
  } bound{};
  ASSERT_EQ(packed.size_bytes(), sizeof(bound));
  void* addresses[4];
  packed.Bind(pointers, reinterpret_cast<std::byte*>(&bound), addresses);
  EXPECT_THAT(addresses,
              testing::ElementsAre(&bound.scalar, &bound.spans, &bound.numbers, &bound.wide));
  EXPECT_EQ(bound.scalar, 7);
  EXPECT_THAT(bound.spans,
              testing::ElementsAre(testing::Pair(&memory[26], 50), testing::Pair(&memory[8], 60)));
  EXPECT_THAT(bound.numbers, testing::ElementsAre(1, -2, 3));
  EXPECT_THAT(bound.wide, testing::ElementsAre(8, 9));
}

TEST(PackedArguments, RefusesWordsThatDoNotFitTheirType) {
  const Type i32 = Type::Scalar(Element::kI32);
  for (const Argument& argument : std::vector<Argument>{{i32, {}},
                                                        {i32, {{1}, {2}}},
                                                        {Type::Pointer(i32), {{0, 2}}},
                                                        {Type::Pointer(i32), {{0}}},
                                                        {Type::DynamicArray(i32), {}},
                                                        {Type::Array(i32, 1 << 20), {}}}) {
    EXPECT_TRUE(absl::IsInvalidArgument(PackedArguments::Pack({&argument, 1}, 2).status()))
        << argument.type.ToString();
  }
}

TEST(PointerRules, HoldPointersToTheirOffsetsAndKeepWritesApart) {
  const PointerRules rules(std::vector<Tensor>{{Ok(ParseOperand("f32:4:-1+3"))},
                                               {Ok(ParseOperand("f32:0"))},
                                               {Ok(ParseOperand("f32:4")), true}});
  alignas(16) std::array<char, 64> memory{};
  const auto check = [&](std::vector<void*> pointers) {
    return std::string(rules.Check(pointers).message());
  };
  EXPECT_EQ(check({&memory[28], nullptr, &memory[32]}), "");
  EXPECT_EQ(check({&memory[28], nullptr, memory.data()}), "");
  EXPECT_THAT(check({&memory[28], nullptr, &memory[16]}), HasSubstr("overlaps tensor 0"));
  EXPECT_THAT(check({&memory[24], nullptr, &memory[32]}), HasSubstr("8 bytes past"));
  EXPECT_THAT(check({&memory[28], nullptr, nullptr}), HasSubstr("null"));
  EXPECT_THAT(check({&memory[28]}), HasSubstr("1 pointers"));
}

}  // namespace
}  // namespace skud::test
