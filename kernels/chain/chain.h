#pragma once

#include <optional>
#include <vector>

#include "kernels/map/map.h"

namespace skud {

// A fused chain, as a flat list of operations over rows. It goes along each row in passes: a fold's
// terms are gathered in one pass, and what it comes to is known in the next.
struct Chain {
  // What is read or written. Its strides are of the outer dims, and then of the row.
  struct Tensor {
    enum class Role : uint8_t {
      kInput,
      kCoordinate,  // It has no memory: its position is its value.
      kOutput,
      kRowOutput,
    };

    Role role;
    Access access;
    int value = 0;  // The operation that an output stores, by a cast to its element.

    // What is compiled in. Each step is as a Stream's.
    std::optional<int> step;
    std::optional<int> step_across;  // From row to row, if the chain runs abreast.
    bool is_shared = false;          // All rows read the same.
    bool is_aligned = false;         // Its vectors are aligned whenever the lead's are.
    bool follows_a_sum = false;      // For an output: the order of a sum of floats can change it.

    bool is_written() const { return role >= Role::kOutput; }
  };

  struct Operation {
    enum class Kind : uint8_t { kLoad, kLiteral, kFunction, kCast, kFold };

    Kind kind;
    Element type;                         // i32, i64, f32 or f64. A bool is an i32 of 0 or 1.
    std::vector<int> arguments;           // Earlier operations.
    Function function = Function::kCopy;  // For a fold, kAdd, kMaximum or kMinimum.
    int index = 0;                        // Of the tensor or the literal.
    Element target = Element::kF32;       // What a cast rounds or wraps to.

    bool varies = false;    // Along the row.
    bool is_rough = false;  // It may use an approximation; see precision.md.
    int pass = 0;           // The first in which it is known.

    friend auto operator<=>(const Operation&, const Operation&) = default;
  };

  Dims outer;
  int64_t length = 1;
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;
  std::vector<ElementBits> literals;

  bool is_invariant = false;  // batch_invariant is asked for, and changes how it is computed.
  // Whether vectors should lie across neighbouring rows, along the last outer dim.
  bool runs_abreast = false;
  int lanes = 1;     // In a GPU's vector along a row.
  int lead = 0;      // The tensor whose alignment cuts a row into such vectors.
  bool even = true;  // Its rows are whole aligned vectors.

  // The last has no folds.
  int passes() const;
  int folds() const;

  // Whether the order in which a kernel adds can change any result.
  bool has_float_sums() const;

  // Whether the last pass writes elements. If not, it only finishes the rows.
  bool writes_in_last_pass() const;

  // The first pass that can write an output.
  int PassOf(const Tensor& output) const { return operations[output.value].pass; }

  // Of its tensors and operations, as far as they are compiled in. Keys hold it.
  std::string digest() const;

  // Roughly how many instructions an operation takes.
  static int CostOf(const Operation& operation);
};

// For a call of `fused`.
Chain ChainOf(const Call& call);

}  // namespace skud
