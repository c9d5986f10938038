#pragma once

#include "kernels/common/portable/half.cuh"

// What T is in a definition that takes several elements, where C++ has no such type.

// It widens to float, and is rounded when it is made from one.
template <typename Stored>
struct skud_narrow {
  skud_narrow() = default;
  SKUD_INLINE skud_narrow(float value) : stored(skud::portable::Narrow<Stored>(value)) {}
  SKUD_INLINE operator float() const { return skud::portable::Widen(stored); }

  Stored stored;
};

using skud_f16 = skud_narrow<skud::portable::F16>;
using skud_bf16 = skud_narrow<skud::portable::Bf16>;
using skud_f32 = float;
using skud_f64 = double;
using skud_i8 = int8_t;
using skud_u8 = uint8_t;
using skud_i16 = int16_t;
using skud_i32 = int32_t;
using skud_u32 = uint32_t;
using skud_i64 = int64_t;
