#pragma once

#include <vector>

#include "kernels/gemm/gemm.h"
#include "kernels/map/map.h"

namespace skud {

// A GEMM as work that cuBLASLt can take, and the work around it.
struct Staging {
  struct Panel {
    Gemm product;
    std::vector<Map> after;        // Moves the product out of workspace, or applies the epilogue.
    std::optional<Gemm> finished;  // In place of that, the columns to apply the chain to.
  };

  std::vector<Map> before;    // Copies operands into workspace.
  std::vector<Panel> panels;  // Each makes some of the output's columns.
  std::optional<Gemm> tail;   // The last few columns, if they are short of a vector.
  int64_t workspace_bytes = 0;
};

// What applies the epilogue. A chain takes the product in the math precision, and a map rounded.
enum class Finishing : uint8_t { kLibrary, kMap, kChain };

// With `align`, every operand of every product is whole aligned vectors, which the fast kernels
// need. Without it, A and B must each be contiguous along a dim. The first `reserved_bytes` of the
// workspace are left alone.
Staging Stage(const Gemm& gemm, bool align, Finishing finishing, int workspace_slot,
              int64_t reserved_bytes);

}  // namespace skud
