#pragma once

#include "kernels/op/op.h"

namespace skud {

// The widest access that a GPU's thread can make. Alignment is judged by it on every device.
inline constexpr int kVectorBytes = 16;

// Strided reads or writes of the tensor in one slot. Positions count `element`s from the start of
// its storage.
struct Access {
  int slot = 0;
  Element element = Element::kU8;
  int64_t origin = 0;         // Of coordinates [0, ..., 0]. For a piece, it may lie outside.
  Dims strides;               // One for each dim of a loop.
  int64_t slot_byte = 0;      // Where the slot's pointer lies in the storage.
  int64_t storage_bytes = 0;  // Nothing past this may be read.

  int64_t element_bytes() const { return Bits(element) / 8; }

  // From the slot's pointer to the origin.
  int64_t displacement() const { return origin * element_bytes() - slot_byte; }
};

// The fewest bytes that a loop over these extents moves through it. Memory comes in sectors.
int64_t DistinctBytes(const Access& access, const Dims& extents);

// The element that stands for all of its size where bits are only moved, so they share binaries.
Element WordOf(int64_t bytes);

// The tensor in `slot` with its own strides, as its elements or as words.
Access ElementAccess(const Call& call, int slot);
Access WordAccess(const Call& call, int slot);

}  // namespace skud
