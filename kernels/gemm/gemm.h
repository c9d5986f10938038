#pragma once

#include <optional>

#include "kernels/chain/then.h"
#include "kernels/common/access.h"

namespace skud {

// Strides are of the batch, the rows and the columns. The output's columns are contiguous.
struct Gemm {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Access a;
  Access b;
  Access output;
  Then then;
  int64_t first_column = 0;  // Of the output, as `then` counts them.
  // The same as `then`, if it is one of the epilogues that have names.
  std::optional<Access> bias;  // With one stride.
  Epilogue epilogue = Epilogue::kIdentity;
};

// How a GEMM's operand lies in memory.
struct MatrixForm {
  // The dim (1 or 2) that is contiguous, if its runs also follow each other forwards with no
  // overlap.
  std::optional<int> contiguous;
  int64_t leading = 0;   // The stride between those runs.
  bool aligned = false;  // Every run is whole vectors of 16 bytes, on their boundaries.
};

// For a matrix of these rows and columns. Where either dim would do, `preferred` is contiguous.
MatrixForm FormOf(const Access& matrix, int64_t rows, int64_t columns, int preferred);

inline MatrixForm FormOfA(const Gemm& gemm) { return FormOf(gemm.a, gemm.m, gemm.k, 2); }
inline MatrixForm FormOfB(const Gemm& gemm) { return FormOf(gemm.b, gemm.k, gemm.n, 1); }

// Whether the bias, if any, is contiguous and starts on a vector's boundary.
bool HasAlignedBias(const Gemm& gemm);

// Whether the CPU's kernels read its B from a form that is prepared ahead.
bool PreparesB(const Task& task);

LowerFunction LowerGemm;

}  // namespace skud
