#include "skud/type.h"

#include <gtest/gtest.h>

#include <set>
#include <unordered_set>

#include "tests/core/sample_types.h"

namespace skud::test {
namespace {

Type F16() { return Type::Scalar(Element::kF16); }

TEST(Type, HasPinnedTextsHashesAndSizes) {
  const std::tuple<const char*, uint64_t, int64_t, int> pinned[] = {
      {"u4x8", 0x18BE23ED5BD635DC, 32, 4},
      {"vec<f16, 8>", 0x113EE00E5DD0910B, 128, 16},
      {"ptr<shared, vec<f16, 8>>", 0x2F7E006FE5C0ED13, 64, 8},
      {"array<i32, 3>", 0x534B09555112AFBC, 96, 4},
      {"array<vec<f16, 8>>", 0x9F11FD59E8038E35, 0, 16},
      {"atomic<f32>", 0xF78D7529FF534603, 32, 4},
      {"matrix<b, 16x8x32, bf16, column>", 0x78D43893BE9141C4, 4096, 2},
      {"span<ptr<global, bool>>", 0xD903D709110D13BB, 128, 8},
      {"opaque<tensor_map>", 0x88DA2BA781523637, 1024, 128},
      {"semantic<pipeline>", 0xF9EB6ECFC314C2FE, 0, 1},
  };
  const std::vector<Type> types = OneTypeOfEachKind();
  ASSERT_EQ(types.size(), std::size(pinned));
  for (size_t i = 0; i < types.size(); ++i) {
    const auto& [text, hash, bits, alignment] = pinned[i];
    EXPECT_EQ(static_cast<size_t>(types[i].kind()), i + 1);
    EXPECT_EQ(types[i].ToString(), text);
    EXPECT_EQ(types[i].hash(), hash) << text;
    EXPECT_EQ(types[i].size_bits(), bits) << text;
    EXPECT_EQ(types[i].alignment(), alignment) << text;
  }
}

TEST(Type, IsInternedAndTotallyOrdered) {
  static_assert(sizeof(Type) == sizeof(void*));
  const std::vector<Type> types = OneTypeOfEachKind();
  EXPECT_EQ(types, OneTypeOfEachKind());
  EXPECT_EQ(std::set(types.begin(), types.end()).size(), types.size());
  EXPECT_EQ(std::unordered_set<Type>(types.begin(), types.end()).size(), types.size());
  EXPECT_NE(Type::Pointer(F16()), Type::Pointer(F16(), AddressSpace::kLocal));
}

TEST(Type, AnswersThroughItsWrappers) {
  const Type tile = Type::Pointer(Type::Array(Type::Vector(Type::Scalar(Element::kS4, 2), 4), 16),
                                  AddressSpace::kShared);
  EXPECT_EQ(tile.element(), Element::kS4);
  EXPECT_EQ(tile.storage(), (StorageType{Element::kS4, 2}));
  EXPECT_EQ(tile.packing_factor(), 2);
  EXPECT_EQ(tile.vector_size(), 4);
  EXPECT_EQ(tile.array_size(), 16);
  EXPECT_EQ(tile.address_space(), AddressSpace::kShared);
  EXPECT_EQ(tile.value_type().size_bytes(), 4);
  EXPECT_EQ(tile.scalar(), Type::Scalar(Element::kS4, 2));
  EXPECT_EQ(Type::Scalar(Element::kU4).size_bytes(), 1);
  EXPECT_EQ(Type::Opaque(OpaqueKind::kBarrier).element(), std::nullopt);
  EXPECT_EQ(F16().address_space(), std::nullopt);
}

TEST(Type, KnowsWhatItIs) {
  // One letter for each kind, in order.
  const auto answers = [](bool (Type::*question)() const) {
    std::string letters;
    for (const Type type : OneTypeOfEachKind()) letters += (type.*question)() ? 'y' : '-';
    return letters;
  };
  EXPECT_EQ(answers(&Type::is_pointer), "--y-------");
  EXPECT_EQ(answers(&Type::is_atomic), "-----y----");
  EXPECT_EQ(answers(&Type::is_semantic), "---------y");
  EXPECT_EQ(answers(&Type::is_array_like), "---yy-----");
  EXPECT_EQ(answers(&Type::is_value), "yy--------");
  EXPECT_EQ(answers(&Type::is_destructurable), "yyyy--yy--");
  EXPECT_EQ(answers(&Type::is_int), "y--y------");
  EXPECT_EQ(answers(&Type::is_signed_int), "---y------");
  EXPECT_EQ(answers(&Type::is_unsigned_int), "y---------");
  EXPECT_EQ(answers(&Type::is_float), "-yy-yyy---");
  EXPECT_EQ(answers(&Type::is_bool), "-------y--");
}

TEST(Type, DerivesOthers) {
  const Type pointer = Type::Pointer(Type::Vector(F16(), 8));
  EXPECT_EQ(pointer.WithVectorSize(2), Type::Pointer(Type::Vector(F16(), 2)));
  EXPECT_EQ(pointer.WithVectorSize(1), Type::Pointer(F16()));
  EXPECT_EQ(Type::Aggregate(pointer).pointee(), Type::Vector(F16(), 8));
  EXPECT_EQ(Type::Pointer(Type::Atomic(F16())).value_type(), F16());
  EXPECT_EQ(F16().pointee(), std::nullopt);
}

TEST(Type, MakesConstantsInEveryLane) {
  EXPECT_EQ(Type::Vector(F16(), 2).MakeConstant(1.5),
            (Constant{Type::Vector(F16(), 2), std::string("\0\x3E\0\x3E", 4)}));
  EXPECT_EQ(Type::Scalar(Element::kS4, 2).MakeConstant(-2),
            (Constant{Type::Scalar(Element::kS4, 2), "\xEE"}));
  EXPECT_EQ(Type::Scalar(Element::kU8).MakeConstant(256), std::nullopt);
  EXPECT_EQ(Type::Pointer(F16()).MakeConstant(0), std::nullopt);
}

}  // namespace
}  // namespace skud::test
