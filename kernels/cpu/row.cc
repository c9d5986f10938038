#include "kernels/cpu/row.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/portable/functions.cuh"

namespace skud {
namespace {

using portable::Source;

// A position in a tensor that moves along the inner dim.
template <typename T>
struct Cursor {
  Cursor(const Access& access, void* const* pointers, int64_t position)
      : data(reinterpret_cast<T*>(static_cast<std::byte*>(pointers[access.slot]) +
                                  (access.displacement() + position * access.element_bytes()))),
        step(access.strides.back()) {}
  Cursor(const Access& access, void* const* pointers, const Dims& at)
      : Cursor(access, pointers,
               std::inner_product(at.begin(), at.end(), access.strides.begin(), int64_t{0})) {}

  T& operator[](int64_t i) const { return data[i * step]; }

  T* data;
  int64_t step;
};

template <typename T>
T ScalarOf(const Map& map) {
  T scalar;
  std::memcpy(&scalar, map.scalar.data(), sizeof(T));
  return scalar;
}

template <typename F, typename T, typename First, typename Scalar>
void ComputeRow(const Map& map, void* const* pointers, const Dims& at, int64_t length) {
  const Cursor<T> out(map.output, pointers, at);
  const Cursor<const First> a(map.inputs[0], pointers, at);
  const Cursor<const T> b(map.inputs[1], pointers, at);
  const Cursor<const T> c(map.inputs[2], pointers, at);
  const auto scalar = ScalarOf<Scalar>(map);
  for (int64_t i = 0; i < length; ++i) out[i] = F::Apply(scalar, a[i], b[i], c[i]);
}

// Where a copy reads for the element in `column` of the row at `at`. Source::at is a position.
std::pair<const Access*, Source<int64_t>> Locate(const Map& map, const Dims& at, int64_t column) {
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
    const auto [input, source] = Locate(map, at, at.back() + done);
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
  if (map.function == Function::kWhere) return ComputeRow<portable::Where, T, uint8_t, T>;
  return map.reader == Reader::kUnravel ? RotateRow<T> : CopyRow<T>;
}

template <typename F>
RowFunction Computing(Element element) {
  switch (element) {
    case Element::kF16:
      return ComputeRow<F, portable::F16, portable::F16, float>;
    case Element::kBf16:
      return ComputeRow<F, portable::Bf16, portable::Bf16, float>;
    case Element::kF32:
      return ComputeRow<F, float, float, float>;
    case Element::kF64:
      return ComputeRow<F, double, double, double>;
    case Element::kI32:
      return ComputeRow<F, int32_t, int32_t, int32_t>;
    default:
      return ComputeRow<F, int64_t, int64_t, int64_t>;
  }
}

}  // namespace

RowFunction RowFunctionFor(const Map& map) {
  switch (map.function) {
    case Function::kClamp:
      return Computing<portable::Clamp>(map.output.element);
    case Function::kFma:
      return Computing<portable::Fma>(map.output.element);
    case Function::kAddcmul:
      return Computing<portable::Addcmul>(map.output.element);
    case Function::kAddcdiv:
      return Computing<portable::Addcdiv>(map.output.element);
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

}  // namespace skud
