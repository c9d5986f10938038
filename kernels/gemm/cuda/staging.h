#pragma once

#include <vector>

#include "kernels/gemm/gemm.h"
#include "kernels/map/map.h"

namespace skud {

// A GEMM as work that cuBLASLt can take, and the work around it.
struct Staging {
  struct Panel {
    Gemm product;
    std::vector<Map> after;  // Moves the product out of workspace, or applies the epilogue.
  };

  std::vector<Map> before;    // Copies operands into workspace.
  std::vector<Panel> panels;  // Each makes some of the output's columns.
  std::optional<Gemm> tail;   // The last few columns, if they are short of a vector.
  int64_t workspace_bytes = 0;
};

// With `align`, every operand of every product is whole aligned vectors, which the fast kernels
// need. Without it there is one panel, and A and B must each be contiguous along a dim. With `fuse`
// the products keep the epilogue. The first `reserved_bytes` of the workspace are left alone.
Staging Stage(const Gemm& gemm, bool align, bool fuse, int workspace_slot, int64_t reserved_bytes);

}  // namespace skud
