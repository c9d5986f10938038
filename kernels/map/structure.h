#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/map/map.h"
#include "kernels/map/walk.cuh"

namespace skud {

using portable::Walk;

// How an input moves as the output advances by a vector.
struct Stream {
  Element element = Element::kU8;
  std::optional<int> step;  // 0, 1, -1 or 2; empty for any other.
  bool aligned = false;     // Whenever the output's vector is aligned, this one is too.
};

// A copy whose input is contiguous along another dim than its output is.
struct Transposition {
  int across = 0;  // That dim.
  bool input_aligned = false;
  bool output_aligned = false;
  // If one of the two dims is very short and all is aligned, its extent; otherwise 0.
  int channels = 0;
  bool interleaves = false;  // The short dim is the output's inner one.
};

// All about a map that is compiled into its kernels. Extents, strides and scalars are not.
struct Structure {
  Function function = Function::kCopy;
  Reader reader = Reader::kAffine;
  int rank = 1;
  Element element = Element::kU8;  // The output's.
  int lanes = 1;                   // In the widest vector. Alignment is judged by it.
  Walk walk = Walk::kEven;
  bool seamless = false;        // No vector straddles a row's end, an edge or a storage's end.
  std::vector<Stream> streams;  // One for each input, or one for all pieces.
  std::vector<Edge> edges;
  int piece_dim = 0;
  int piece_capacity = 0;
  int source_rank = 0;
  bool nibbles = false;
  bool index_per_lane = false;  // The index changes along the inner dim.
  std::optional<Transposition> transposition;
};

Structure StructureOf(const Map& map);

// Equal for two structures exactly when they are. It is part of the key.
std::string ToString(const Structure& structure);

}  // namespace skud
