#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/plan/plan.h"

namespace skud {

// Every storage starts on a multiple of this, so an operand's offset states its alignment.
inline constexpr int kStorageAlignment = 16;

// As cuBLASLt needs it.
inline constexpr int kWorkspaceAlignment = 256;

// What a problem demands of the pointers that it is run on. They follow from the problem alone, so
// pointers that one variant takes, all take.
class PointerRules {
 public:
  // With `reads_any_byte`, a tensor that is only read may lie up to an element past its offset, as
  // the weights of a file that was mapped into memory can.
  explicit PointerRules(std::span<const Tensor> tensors, bool reads_any_byte = false);

  // `pointers` holds each tensor's first element. InvalidArgument if one is null or misaligned, or
  // if the span of a written tensor meets that of another. Allocates nothing unless it fails.
  absl::Status Check(std::span<void* const> pointers) const;

  // For a slot whose pointer is not the caller's.
  void Exempt(size_t slot) {
    std::erase_if(rules_, [&](const Rule& rule) { return rule.slot == slot; });
  }

 private:
  struct Rule {
    size_t slot;
    uintptr_t residue;  // Of the pointer, modulo kStorageAlignment.
    uintptr_t grain;    // The residue is rounded down to a multiple of this.
    int64_t begin;      // The bytes that the view spans, from the pointer.
    int64_t end;
    bool written;
  };

  size_t slots_;
  std::vector<Rule> rules_;  // Empty tensors have none.
};

}  // namespace skud
