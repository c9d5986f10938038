#include "runtime/pointer_rules.h"

#include <algorithm>

#include "core/base/status.h"

namespace skud {

PointerRules::PointerRules(std::span<const Tensor> tensors, bool reads_any_byte)
    : slots_(tensors.size()) {
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    const Operand& view = tensors[slot].view;
    if (view.elements() == 0) continue;
    const int64_t first = view.first_byte();
    rules_.push_back({.slot = slot,
                      .residue = static_cast<uintptr_t>(first % kStorageAlignment),
                      .grain = reads_any_byte && !tensors[slot].written
                                   ? std::max<uintptr_t>(Bits(view.element) / 8, 1)
                                   : 1,
                      .begin = view.ByteAt(view.begin()) - first,
                      .end = view.storage_bytes() - first,
                      .written = tensors[slot].written});
  }
}

absl::Status PointerRules::Check(std::span<void* const> pointers) const {
  if (pointers.size() != slots_) {
    return Invalid(pointers.size(), " pointers for a problem of ", slots_, " tensors");
  }
  const auto address = [&](const Rule& rule) {
    return reinterpret_cast<uintptr_t>(pointers[rule.slot]);
  };
  for (const Rule& rule : rules_) {
    if (address(rule) == 0) return Invalid("the pointer of tensor ", rule.slot, " is null");
    if ((address(rule) & -rule.grain) % kStorageAlignment != rule.residue) {
      return Invalid("the pointer of tensor ", rule.slot, " lies ",
                     address(rule) % kStorageAlignment, " bytes past a multiple of ",
                     kStorageAlignment, ", but the problem's offset says ", rule.residue);
    }
    if (!rule.written) continue;
    for (const Rule& other : rules_) {
      if (&other != &rule && address(rule) + rule.begin < address(other) + other.end &&
          address(other) + other.begin < address(rule) + rule.end) {
        return Invalid("tensor ", rule.slot, " is written, and overlaps tensor ", other.slot);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace skud
