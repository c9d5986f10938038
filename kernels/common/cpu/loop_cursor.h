#pragma once

#include <numeric>

#include "core/base/arithmetic.h"
#include "kernels/common/access.h"
#include "kernels/common/portable/base.cuh"

// What the CPU's loops share.

namespace skud {

// Over as many dims as `at` has.
inline int64_t Dot(const Dims& at, const Dims& strides) {
  return std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
}

// A position in a tensor that moves along its last dim.
template <typename T>
struct Cursor {
  Cursor(const Access& access, void* const* pointers, int64_t position)
      : data(reinterpret_cast<T*>(static_cast<std::byte*>(pointers[access.slot]) +
                                  (access.displacement() + position * access.element_bytes()))),
        step(access.strides.back()) {}
  Cursor(const Access& access, void* const* pointers, const Dims& at)
      : Cursor(access, pointers, Dot(at, access.strides)) {}

  T& operator[](int64_t i) const { return data[i * step]; }

  T* data;
  int64_t step;
};

inline int64_t IndexAt(const Access& indices, void* const* pointers, int64_t position) {
  if (indices.element == Element::kI32)
    return Cursor<const int32_t>(indices, pointers, position)[0];
  return Cursor<const int64_t>(indices, pointers, position)[0];
}

// These call `use` with a value of the type that stands for an element.
template <typename Use>
auto WithFloats(Element element, Use use) {
  if (element == Element::kF16) return use(portable::F16{});
  if (element == Element::kBf16) return use(portable::Bf16{});
  return element == Element::kF32 ? use(portable::F32{}) : use(portable::F64{});
}

template <typename Use>
auto WithNumbers(Element element, Use use) {
  if (element == Element::kI32) return use(portable::I32{});
  return element == Element::kI64 ? use(portable::I64{}) : WithFloats(element, use);
}

template <typename Use>
auto WithReals(Element element, Use use) {
  switch (element) {
    case Element::kBool:
      return use(portable::Bool{});
    case Element::kI8:
      return use(portable::I8{});
    case Element::kU8:
      return use(portable::U8{});
    case Element::kI16:
      return use(portable::I16{});
    case Element::kU32:
      return use(portable::U32{});
    case Element::kFp8E4M3:
      return use(portable::Fp8e4m3{});
    case Element::kFp8E5M2:
      return use(portable::Fp8e5m2{});
    default:
      return WithNumbers(element, use);
  }
}

}  // namespace skud
