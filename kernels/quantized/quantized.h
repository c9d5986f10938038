#pragma once

#include <optional>

#include "core/base/arithmetic.h"
#include "kernels/chain/then.h"
#include "kernels/common/parameters.h"
#include "kernels/family/family.h"

namespace skud {

// x by the transpose of W, where W[n,k] = scales[n,k/group] * (codes[n,k] - zero) +
// offsets[n,k/group].
struct Quantized {
  // A group is cut into blocks, which are whole words of codes. Its last may be partly empty.
  int64_t block() const { return std::clamp<int64_t>(RoundUp(group, 8), 8, 32); }
  int64_t group_blocks() const { return CeilDiv(group, block()); }
  int64_t blocks() const { return groups * group_blocks(); }

  int64_t m = 1;
  int64_t n = 0;
  int64_t groups = 0;
  int64_t group = 0;
  int bits = 8;
  // Kernels flip the top bit of a signed code, so this is 128 more for those than the problem's.
  int64_t zero = 0;
  bool is_signed = false;
  bool rounds_x = false;  // Each block of a row, to 8 bits.

  Access x;
  Access codes;            // Of bytes, though its strides count codes.
  int64_t first_code = 0;  // Within its first byte.
  Access scales;
  std::optional<Access> offsets;
  Access output;
  Dims rows;  // For each of x's dims of rows, from the innermost: its extent, and its stride.
  Then then;
};

// codes/mM-nN-sS-kK-rR-aA-dD-pP-gG, which all give the same bits:
//   m, n  the rows and the vectors of a tile
//   s     1 if the codes are unpacked once for all the tiles of a block, and 0 if each tile does so
//   k     the blocks of terms that a tile takes at a time
//   r     the most rows in a block
//   a     1 if a first step lays x out for all threads, and 0 if each lays out its own rows
//   d     1 for VNNI's dot products
const Family& CpuCodesFamily();

// mma/...: as tile_product.h has it.
const Family& CudaMmaCodesFamily();

CheckFunction CheckQuantized;
ReferenceFunction QuantizedReference;

inline const Quantized& QuantizedOf(const Call& call) { return call.extra_as<Quantized>(); }

// What operands.cuh describes.
void DeclareQuantized(KernelParameters& kernel, const Quantized& product);

}  // namespace skud
