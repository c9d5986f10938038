#include <algorithm>
#include <cstring>

#include "kernels/common/cpu/loop_cursor.h"
#include "kernels/common/cpu/loop_family.h"
#include "kernels/common/portable/elementwise.cuh"
#include "kernels/map/families.h"

namespace skud {
namespace {

// Writes `length` elements of a map's output, from `at` along the inner dim.
using RowFunction = void (*)(const Map& map, void* const* pointers, const Dims& at, int64_t length);

using portable::Source;

template <typename T>
T ScalarOf(const Map& map) {
  T scalar;
  std::memcpy(&scalar, map.scalar.data(), sizeof(T));
  return scalar;
}

// Stands for the inputs that a function of fewer than three lacks.
template <typename T, int kInputs, int kWhich>
auto InputCursor(const Map& map, void* const* pointers, const Dims& at) {
  if constexpr (kWhich < kInputs) {
    return [cursor = Cursor<const T>(map.inputs[kWhich], pointers, at)](int64_t i) {
      return cursor[i];
    };
  } else {
    return [](int64_t) { return portable::Nothing{}; };
  }
}

template <typename F, int kInputs, typename Scalar, typename First, typename T = First>
void ComputeRow(const Map& map, void* const* pointers, const Dims& at, int64_t length) {
  const auto a = InputCursor<First, kInputs, 0>(map, pointers, at);
  const auto b = InputCursor<T, kInputs, 1>(map, pointers, at);
  const auto c = InputCursor<T, kInputs, 2>(map, pointers, at);
  const auto scalar = ScalarOf<Scalar>(map);
  const Cursor<decltype(F::Apply(scalar, a(0), b(0), c(0)))> out(map.output, pointers, at);
  for (int64_t i = 0; i < length; ++i) out[i] = F::Apply(scalar, a(i), b(i), c(i));
}

// Where a copy reads for the element in `column` of the row at `at`. Source::at is a position.
std::pair<const Access*, Source<int64_t>> Locate(const Map& map, void* const* pointers,
                                                 const Dims& at, int64_t column) {
  const int inner = map.rank() - 1;
  const auto coordinate = [&](int d) { return d == inner ? column : at[d]; };
  Source<int64_t> found{
      .at = 0, .run = portable::kLongRun, .live = map.function != Function::kFill};
  if (!found.live) return {nullptr, found};

  size_t piece = 0;
  if (map.reader == Reader::kPieces) {
    piece = std::ranges::upper_bound(map.piece_ends, coordinate(map.piece_dim)) -
            map.piece_ends.begin();
    if (map.piece_dim == inner) found.run = map.piece_ends[piece] - column;
  } else if (map.reader == Reader::kTriangle) {
    const auto band = portable::ResolveBand(at[inner - 1], column, map.band_low, map.band_high);
    found = {.at = 0, .run = band.run, .live = band.live};
  } else if (map.reader == Reader::kIndexed) {
    const int64_t index =
        IndexAt(map.indices, pointers,
                Dot(at, map.indices.strides) + (column - at.back()) * map.indices.strides.back());
    found.live = portable::IsWithin(index, map.index_limit);
    if (found.live) found.at = index * map.index_stride;
    if (map.indices.strides.back() != 0) found.run = 1;
  }
  for (int d = 0; d <= inner; ++d) {
    int64_t from = coordinate(d);
    if (!map.axes.empty()) {
      const auto source =
          portable::Resolve(map.axes[d].edge, from + map.axes[d].shift, map.axes[d].length);
      from = source.at;
      found.live = found.live && source.live;
      found.run = source.run;
    }
    found.at += from * map.inputs[piece].strides[d];
  }
  return {&map.inputs[piece], found};
}

template <typename T>
void CopyRow(const Map& map, void* const* pointers, const Dims& at, int64_t length) {
  const Cursor<T> out(map.output, pointers, at);
  for (int64_t done = 0; done < length;) {
    const auto [input, source] = Locate(map, pointers, at, at.back() + done);
    const int64_t run = std::min(source.run, length - done);
    if (source.live) {
      const Cursor<const T> in(*input, pointers, source.at);
      if (in.step == 1 && out.step == 1) {
        std::copy_n(in.data, run, &out[done]);
      } else {
        for (int64_t i = 0; i < run; ++i) out[done + i] = in[i];
      }
    } else {
      const T scalar = ScalarOf<T>(map);
      for (int64_t i = 0; i < run; ++i) out[done + i] = scalar;
    }
    done += run;
  }
}

// Where the index-th element of an unravelled input lies.
int64_t PositionOf(const Map& map, int64_t index) {
  int64_t position = 0;
  for (size_t d = map.source_extents.size(); d-- > 0; index /= map.source_extents[d]) {
    position += index % map.source_extents[d] * map.inputs[0].strides[d];
  }
  return position;
}

template <typename T>
void RotateRow(const Map& map, void* const* pointers, const Dims& at, int64_t length) {
  const Cursor<T> out(map.output, pointers, at);
  const T* in = Cursor<const T>(map.inputs[0], pointers, 0).data;
  for (int64_t i = 0; i < length; ++i) {
    out[i] = in[PositionOf(map, (at[0] + i + map.rotation) % map.extents[0])];
  }
}

void PackNibbles(const Map& map, void* const* pointers, const Dims& at, int64_t length) {
  const Cursor<uint8_t> out(map.output, pointers, at);
  const uint8_t* in = Cursor<const uint8_t>(map.inputs[0], pointers, 0).data;
  const auto nibble = [&, count = Product(map.source_extents)](int64_t index) {
    if (index >= count) return 0;
    const int64_t position = map.first_nibble + PositionOf(map, index);
    return in[position >> 1] >> (position & 1) * 4 & 15;
  };
  for (int64_t i = 0; i < length; ++i) {
    out[i] = static_cast<uint8_t>(nibble(2 * (at[0] + i)) | nibble(2 * (at[0] + i) + 1) << 4);
  }
}

template <typename T>
RowFunction Moving(const Map& map) {
  if (map.function == Function::kWhere) return ComputeRow<portable::Where, 3, T, uint8_t, T>;
  return map.reader == Reader::kUnravel ? RotateRow<T> : CopyRow<T>;
}

template <typename F, int kInputs>
constexpr auto kComputing =
    []<typename T>(T) -> RowFunction { return ComputeRow<F, kInputs, portable::Math<T>, T>; };

RowFunction Casting(Element from, Element to) {
  return WithReals(from, [&]<typename From>(From) {
    return WithReals(
        to, []<typename To>(To) -> RowFunction { return ComputeRow<portable::Cast, 1, To, From>; });
  });
}

RowFunction RowFunctionFor(const Map& map) {
  switch (map.function) {
#define SKUD_CASE(name, inputs_, elements) \
  case Function::k##name:                  \
    return With##elements(map.inputs[0].element, kComputing<portable::name, inputs_>);
    SKUD_ARITHMETIC_FUNCTIONS(SKUD_CASE)
#undef SKUD_CASE
    case Function::kCast:
      return Casting(map.inputs[0].element, map.output.element);
    case Function::kCopy:
    case Function::kFill:
    case Function::kWhere:
      break;
  }
  if (map.nibbles) return PackNibbles;
  switch (map.output.element_bytes()) {
    case 1:
      return Moving<uint8_t>(map);
    case 2:
      return Moving<uint16_t>(map);
    case 4:
      return Moving<uint32_t>(map);
    case 8:
      return Moving<uint64_t>(map);
    default:
      return Moving<portable::C128>(map);
  }
}

// A long row is cut into pieces of this many elements, so that threads can share it.
constexpr int64_t kRowPiece = 1 << 14;

// The outer dim along which the first input moves least: with the inner dim, it spans a block.
int AcrossDim(const Map& map) {
  int across = map.rank() - 2;
  if (map.inputs.empty() || map.reader == Reader::kUnravel) return across;
  const Dims& strides = map.inputs[0].strides;
  for (int d = 0; d < map.rank() - 1; ++d) {
    if (strides[d] != 0 && std::abs(strides[d]) < std::abs(strides[across])) across = d;
  }
  return across;
}

void RunMap(const Map& map, LoopThreads threads, int side, void* const* pointers) {
  const RowFunction run_row = RowFunctionFor(map);
  const int inner = map.rank() - 1;
  const int rows_dim = side > 0 ? AcrossDim(map) : inner - 1;  // -1 for a map of one row.
  Dims block(map.rank(), 1);
  block[inner] = side > 0 && rows_dim >= 0 ? side : kRowPiece;
  if (rows_dim >= 0) block[rows_dim] = side > 0 ? side : CeilDiv(kRowPiece, map.extents[inner]);
  Dims counts(map.rank());
  for (int d = 0; d <= inner; ++d) counts[d] = CeilDiv(map.extents[d], block[d]);

  threads.ForEach(Product(counts), [&](int64_t i) {
    Dims at = Unravel(i, counts);
    for (int d = 0; d <= inner; ++d) at[d] *= block[d];
    const int64_t length = std::min(block[inner], map.extents[inner] - at[inner]);
    const int64_t rows =
        rows_dim < 0 ? 1 : std::min(block[rows_dim], map.extents[rows_dim] - at[rows_dim]);
    for (int64_t row = 0; row < rows; ++row) {
      run_row(map, pointers, at, length);
      if (rows_dim >= 0) ++at[rows_dim];
    }
  });
}

Loops LoopsOfMaps(const Task& task) {
  const Maps& form = task.form<Maps>();
  const auto run = [&form](LoopThreads threads, int side, void* const* pointers) {
    for (const Map& map : form.maps) RunMap(map, threads, side, pointers);
  };
  return {.run = run,
          .changes_bits = IsApproximate(form.maps[0].function),
          .best_side = form.structures[0].transposition ? 64 : 0};
}

}  // namespace

const Family& MapLoopFamily() {
  static const LoopFamily family(LoopsOfMaps);
  return family;
}

}  // namespace skud
