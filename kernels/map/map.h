#pragma once

#include <cstdint>
#include <vector>

#include "core/problem/number.h"
#include "core/problem/operand.h"
#include "kernels/common/access.h"
#include "kernels/common/function.h"
#include "kernels/common/portable/edge.cuh"

namespace skud {

using portable::Edge;

// How a map finds what to read for the output element at some coordinates.
enum class Reader : uint8_t {
  kAffine,    // Each input at the same coordinates.
  kRemap,     // The input at coordinates that Map::axes give, or else the scalar.
  kTriangle,  // The input where the column less the row is within Map::band, or else zero.
  kPieces,    // One of the inputs, by the coordinate along Map::piece_dim.
  kUnravel,   // The output is flat, and the input is read in its own row-major order.
  kIndexed,   // The input, moved along one more dim by Map::indices, or else zero.
};

// Turns an output coordinate c into the input coordinate c + shift, which `edge` brings back within
// [0, length).
struct Axis {
  Edge edge = Edge::kNone;
  int64_t shift = 0;
  int64_t length = 0;
};

// A loop over `extents` in which each output element is a function of strided reads.
struct Map {
  Function function = Function::kCopy;
  Reader reader = Reader::kAffine;
  Dims extents;
  Access output;
  std::vector<Access> inputs;
  Element scalar_element = Element::kU8;
  ElementBits scalar{};

  std::vector<Axis> axes;  // kRemap: one for each dim.

  int64_t band_low = 0;  // kTriangle: the diagonals kept, inclusive, over the last two dims.
  int64_t band_high = 0;

  int piece_dim =
      0;  // kPieces: input i serves coordinates from piece_ends[i - 1] to piece_ends[i].
  Dims piece_ends;

  // kUnravel: output element i is the input's (i + rotation) % count, where the input has these
  // extents and its strides go with them. With `nibbles`, the input's strides count half bytes from
  // `first_nibble`, and each output byte packs two.
  Dims source_extents;
  int64_t rotation = 0;
  bool nibbles = false;
  int first_nibble = 0;

  // kIndexed: each index in [0, index_limit) moves the input by index_stride.
  Access indices;
  int64_t index_limit = 0;
  int64_t index_stride = 0;

  int rank() const { return static_cast<int>(extents.size()); }
};

}  // namespace skud
