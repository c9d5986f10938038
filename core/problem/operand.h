#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "skud/element.h"

namespace skud {

inline constexpr int kMaxRank = 8;

// Extents, strides or coordinates, outermost first.
using Dims = std::vector<int64_t>;

// A strided view of a storage. Strides and the offset count elements.
struct Operand {
  Element element = Element::kF32;
  Dims shape;
  Dims strides;
  int64_t offset = 0;  // Of element [0, ..., 0].

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const;

  // Where the element at `coordinates` lies in the storage.
  int64_t PositionOf(const Dims& coordinates) const;

  // The view lies within positions [begin, end) of its storage. Both are 0 for an empty view.
  int64_t begin() const;
  int64_t end() const;

  // The byte that holds a position.
  int64_t ByteAt(int64_t position) const;

  // The byte that holds the first element, or 0 if there is none.
  int64_t first_byte() const { return elements() > 0 ? ByteAt(offset) : 0; }

  // The size of the smallest storage that holds the view.
  int64_t storage_bytes() const;

  friend bool operator==(const Operand&, const Operand&) = default;
};

int64_t Product(const Dims& extents);

// For a shape that has passed CheckOperand.
Dims RowMajorStrides(const Dims& shape);

// The coordinates of the index-th element in row-major order.
Dims Unravel(int64_t index, const Dims& shape);

// InvalidArgument unless the rank is in range, no size overflows, and no element lies before the
// storage. The members of Operand rely on it.
absl::Status CheckOperand(const Operand& operand);

// A checked row-major view at offset 0.
absl::StatusOr<Operand> DenseOperand(Element element, Dims shape);

// Reads and checks ELEMENT[:SHAPE[:STRIDES]][+OFFSET].
absl::StatusOr<Operand> ParseOperand(absl::string_view text);

// The shortest text that parses back to `operand`.
std::string ToString(const Operand& operand);

// Such as "2x3", or "()" for rank 0.
std::string ShapeText(const Dims& shape);

}  // namespace skud
