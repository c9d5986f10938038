#pragma once

#include "kernels/op/op.h"

namespace skud {

inline bool IsArithmeticFloat(Element e) { return IsFloat(e) && Bits(e) >= 16; }

inline constexpr ElementSet kAny{"any element", [](Element) { return true; }};
inline constexpr ElementSet kBytes{"8 bits or more", [](Element e) { return Bits(e) >= 8; }};
inline constexpr ElementSet kReals{"real, of 8 bits or more",
                                   [](Element e) { return Bits(e) >= 8 && e < Element::kC64; }};
inline constexpr ElementSet kFloats{"f16 bf16 f32 f64", IsArithmeticFloat};
inline constexpr ElementSet kLayerFloats{
    "f16 bf16 f32", [](Element e) { return IsArithmeticFloat(e) && Bits(e) <= 32; }};
inline constexpr ElementSet kNumbers{
    "f16 bf16 f32 f64 i32 i64",
    [](Element e) { return IsArithmeticFloat(e) || e == Element::kI32 || e == Element::kI64; }};

}  // namespace skud
