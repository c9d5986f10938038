#pragma once

#include <cstdint>
#include <string>

#include "skud/export.h"

namespace skud {

// A tensor's element type. The numbers travel and are stored, so they never change. A newer peer
// may send one that is not listed here: it is named "unknown(N)" and has no properties.
enum class Element : uint8_t {
  kBool = 1,
  kS4 = 2,  // The 4-bit integers pack two to a byte, low nibble first.
  kU4 = 3,
  kI8 = 4,
  kU8 = 5,
  kI16 = 6,
  kI32 = 7,
  kU32 = 8,
  kI64 = 9,
  kFp8E4M3 = 10,  // The form without infinities; its largest value is 448.
  kFp8E5M2 = 11,
  kF16 = 12,
  kBf16 = 13,
  kF32 = 14,
  kF64 = 15,
  kC64 = 16,   // Two f32.
  kC128 = 17,  // Two f64.
};

// The spelling used in problems, such as "bf16".
SKUD_API std::string Name(Element element);

SKUD_API int Bits(Element element);

// Bool and the complex elements are none of these.
SKUD_API bool IsSignedInt(Element element);
SKUD_API bool IsUnsignedInt(Element element);
SKUD_API bool IsFloat(Element element);

}  // namespace skud
