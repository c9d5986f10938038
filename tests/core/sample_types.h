#pragma once

#include <vector>

#include "skud/type.h"

namespace skud::test {

// In the order of TypeKind.
inline std::vector<Type> OneTypeOfEachKind() {
  const Type vector = Type::Vector(Type::Scalar(Element::kF16), 8);
  return {Type::Scalar(Element::kU4, 8),
          vector,
          Type::Pointer(vector, AddressSpace::kShared),
          Type::Array(Type::Scalar(Element::kI32), 3),
          Type::DynamicArray(vector),
          Type::Atomic(Type::Scalar(Element::kF32)),
          Type::Matrix({MatrixRole::kB, 16, 8, 32, Element::kBf16, MatrixLayout::kColumnMajor}),
          Type::Aggregate(Type::Pointer(Type::Scalar(Element::kBool))),
          Type::Opaque(OpaqueKind::kTensorMap),
          Type::Semantic(SemanticKind::kPipeline)};
}

}  // namespace skud::test
