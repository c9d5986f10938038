#include "skud/element.h"

#include <utility>

#include "core/problem/names.h"

namespace skud {

std::string Name(Element element) { return NameOf(element); }

int Bits(Element element) {
  using enum Element;
  switch (element) {
    case kS4:
    case kU4:
      return 4;
    case kBool:
    case kI8:
    case kU8:
    case kFp8E4M3:
    case kFp8E5M2:
      return 8;
    case kI16:
    case kF16:
    case kBf16:
      return 16;
    case kI32:
    case kU32:
    case kF32:
      return 32;
    case kI64:
    case kF64:
    case kC64:
      return 64;
    case kC128:
      return 128;
  }
  return 0;
}

bool IsSignedInt(Element element) {
  using enum Element;
  return element == kS4 || element == kI8 || element == kI16 || element == kI32 || element == kI64;
}

bool IsUnsignedInt(Element element) {
  using enum Element;
  return element == kU4 || element == kU8 || element == kU32;
}

bool IsFloat(Element element) { return element >= Element::kFp8E4M3 && element <= Element::kF64; }

absl::StatusOr<Element> ParseElement(absl::string_view name) {
  using enum Element;
  static constexpr std::pair<const char*, Element> kTorchNames[] = {{"int8", kI8},
                                                                    {"uint8", kU8},
                                                                    {"int16", kI16},
                                                                    {"int32", kI32},
                                                                    {"uint32", kU32},
                                                                    {"int64", kI64},
                                                                    {"float16", kF16},
                                                                    {"bfloat16", kBf16},
                                                                    {"float32", kF32},
                                                                    {"float64", kF64},
                                                                    {"complex64", kC64},
                                                                    {"complex128", kC128},
                                                                    {"float8_e4m3fn", kFp8E4M3},
                                                                    {"float8_e5m2", kFp8E5M2}};
  for (const auto& [spelling, element] : kTorchNames) {
    if (absl::EqualsIgnoreCase(name, spelling)) return element;
  }
  return ParseName<Element>("element", name);
}

}  // namespace skud
