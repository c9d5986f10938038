#include "kernels/map/simplify.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "kernels/common/access.h"

namespace skud {
namespace {

constexpr int64_t kWidestWordBytes = 16;

std::vector<Access*> AccessesOf(Map& map) {
  std::vector<Access*> accesses{&map.output};
  for (Access& input : map.inputs) accesses.push_back(&input);
  if (map.reader == Reader::kIndexed) accesses.push_back(&map.indices);
  return accesses;
}

Edge EdgeAt(const Map& map, int d) { return map.axes.empty() ? Edge::kNone : map.axes[d].edge; }
bool IsPieceDim(const Map& map, int d) {
  return map.reader == Reader::kPieces && d == map.piece_dim;
}
bool IsMatrixDim(const Map& map, int d) {
  return map.reader == Reader::kTriangle && d >= map.rank() - 2;
}

// Whether the reader does more with a coordinate than multiply it by a stride.
bool IsSpecial(const Map& map, int d) {
  return EdgeAt(map, d) != Edge::kNone || IsPieceDim(map, d) || IsMatrixDim(map, d);
}

int64_t PieceStart(const Map& map, size_t piece) {
  return piece == 0 ? 0 : map.piece_ends[piece - 1];
}

void EraseDim(Map& map, int d) {
  map.extents.erase(map.extents.begin() + d);
  if (!map.axes.empty()) map.axes.erase(map.axes.begin() + d);
  for (Access* access : AccessesOf(map)) access->strides.erase(access->strides.begin() + d);
  if (map.piece_dim > d) --map.piece_dim;
}

// Whether input i has one element along d, so that its stride there means nothing.
bool IsSingle(const Map& map, size_t i, int d) {
  if (IsPieceDim(map, d)) return map.piece_ends[i] - PieceStart(map, i) == 1;
  return EdgeAt(map, d) != Edge::kNone && map.axes[d].length == 1;
}

bool CanJoinWithNext(const Map& map, int d) {
  // A block of the inner dim can be shifted, wrapped or left out whole, but not mirrored or held.
  const Edge edge = EdgeAt(map, d);
  if (IsSpecial(map, d + 1) || edge == Edge::kReflect || edge == Edge::kReplicate) return false;
  const auto walks_on = [&](const Access& access) {
    return access.strides[d] == access.strides[d + 1] * map.extents[d + 1];
  };
  for (size_t i = 0; i < map.inputs.size(); ++i) {
    if (!walks_on(map.inputs[i]) && !IsSingle(map, i, d)) return false;
  }
  return walks_on(map.output) && (map.reader != Reader::kIndexed || walks_on(map.indices));
}

void JoinWithNext(Map& map, int d) {
  const int64_t inner = map.extents[d + 1];
  map.extents[d] *= inner;
  for (Access* access : AccessesOf(map)) access->strides[d] = access->strides[d + 1];
  if (!map.axes.empty()) {
    map.axes[d].shift *= inner;
    map.axes[d].length *= inner;
  }
  if (IsPieceDim(map, d)) {
    for (int64_t& end : map.piece_ends) end *= inner;
  }
  EraseDim(map, d + 1);
}

void DemoteReader(Map& map) {
  const auto is_plain = [](const Axis& axis) { return axis.edge == Edge::kNone; };
  if ((map.reader == Reader::kRemap && std::ranges::all_of(map.axes, is_plain)) ||
      (map.reader == Reader::kPieces && map.inputs.size() == 1)) {
    map.reader = Reader::kAffine;
    map.axes.clear();
    map.piece_ends.clear();
  }
}

// Only a view written in place can be out of order, and only affine maps write those.
void FollowOutput(Map& map) {
  for (int d = 0; d < map.rank(); ++d) {
    if (map.output.strides[d] >= 0) continue;
    for (Access* access : AccessesOf(map)) {
      access->origin += (map.extents[d] - 1) * access->strides[d];
      access->strides[d] = -access->strides[d];
    }
  }
  std::vector<int> order(map.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int d) { return map.output.strides[d]; });
  const auto reorder = [&](Dims& dims) {
    const Dims old = dims;
    for (size_t d = 0; d < dims.size(); ++d) dims[d] = old[order[d]];
  };
  reorder(map.extents);
  for (Access* access : AccessesOf(map)) reorder(access->strides);
}

// Pairs of f16 that move together are one 4-byte word, and so may be transposed as such.
void WidenWord(Map& map) {
  const int64_t run = map.extents.back();
  const int64_t bytes = run * map.output.element_bytes();
  if (map.function != Function::kCopy || map.rank() < 2 || bytes > kWidestWordBytes ||
      !std::has_single_bit(static_cast<uint64_t>(bytes))) {
    return;
  }
  const auto is_whole = [&](int64_t n) { return n % run == 0; };
  for (const Access* access : AccessesOf(map)) {
    if (access->strides.back() != 1 || !is_whole(access->origin) ||
        !std::all_of(access->strides.begin(), access->strides.end() - 1, is_whole)) {
      return;
    }
  }
  EraseDim(map, map.rank() - 1);
  for (Access* access : AccessesOf(map)) {
    access->element = WordOf(bytes);
    access->origin /= run;
    for (int64_t& stride : access->strides) stride /= run;
  }
  map.scalar_element = map.output.element;
}

// Where the inner dim has one element its stride is free, and 1 suits the wide accesses best.
void PreferUnitSteps(Map& map) {
  const int inner = map.rank() - 1;
  if (map.extents[inner] == 1) map.output.strides[inner] = 1;
  for (size_t i = 0; i < map.inputs.size(); ++i) {
    if (map.extents[inner] == 1 && !IsSpecial(map, inner)) map.inputs[i].strides[inner] = 1;
    if (IsSingle(map, i, inner)) map.inputs[i].strides[inner] = 1;
  }
}

}  // namespace

void MergeDims(Map& map) {
  for (int d = map.rank() - 1; d >= 0; --d) {
    if (map.extents[d] == 1 && !IsSpecial(map, d)) EraseDim(map, d);
  }
  if (map.extents.empty()) {
    map.extents = {1};
    for (Access* access : AccessesOf(map)) access->strides = {1};
  }
  for (int d = map.rank() - 2; d >= 0; --d) {
    if (CanJoinWithNext(map, d)) JoinWithNext(map, d);
  }
}

void Simplify(Map& map) {
  if (map.reader == Reader::kUnravel) return;
  DemoteReader(map);
  if (map.reader == Reader::kAffine) FollowOutput(map);
  MergeDims(map);
  if (map.reader == Reader::kAffine) WidenWord(map);
  PreferUnitSteps(map);
  for (size_t i = 0; i < map.piece_ends.size(); ++i) {
    map.inputs[i].origin -= PieceStart(map, i) * map.inputs[i].strides[map.piece_dim];
  }
}

}  // namespace skud
