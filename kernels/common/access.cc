#include "kernels/common/access.h"

#include <algorithm>

namespace skud {

int64_t DistinctBytes(const Access& access, const Dims& extents) {
  constexpr int64_t kSectorBytes = 32;
  int64_t count = 1;
  int64_t step = 0;
  for (size_t d = 0; d < extents.size(); ++d) {
    const int64_t stride = std::abs(access.strides[d]);
    if (stride == 0 || extents[d] == 1) continue;
    count *= extents[d];
    step = step == 0 ? stride : std::min(step, stride);
  }
  return count * std::clamp(step * access.element_bytes(), access.element_bytes(), kSectorBytes);
}

Element WordOf(int64_t bytes) {
  switch (bytes) {
    case 2:
      return Element::kI16;
    case 4:
      return Element::kI32;
    case 8:
      return Element::kI64;
    case 16:
      return Element::kC128;
    default:
      return Element::kU8;
  }
}

Access ElementAccess(const Call& call, int slot) {
  const Operand& view = call.view(slot);
  Access access{.slot = slot,
                .element = view.element,
                .origin = view.offset,
                .strides = view.strides,
                .slot_byte = view.first_byte(),
                .storage_bytes = view.storage_bytes()};
  // A dim of one element may state any stride at all, even one that arithmetic would overflow on.
  for (int d = 0; d < view.rank(); ++d) {
    if (view.shape[d] == 1) access.strides[d] = 0;
  }
  return access;
}

Access WordAccess(const Call& call, int slot) {
  Access access = ElementAccess(call, slot);
  access.element = WordOf(access.element_bytes());
  return access;
}

}  // namespace skud
