#pragma once

#include "kernels/chain/cpu/lanes.simd.h"
// That must come first.
#include "kernels/chain/then.cuh"

namespace skud::simd {

using portable::AtLeast;
using portable::AtMost;

template <Vector V>
SKUD_FORCED V AtLeast(V x, V bound) {
  return Higher(bound, x);
}

template <Vector V>
SKUD_FORCED V AtMost(V x, V bound) {
  return Lower(bound, x);
}

// What a Then reads for `some` elements that follow each other along a row, or else down a column.
template <typename Then, bool kRunsDown>
struct ThenLanes {
  static constexpr int kCount = kBytes / Then::kWidestBytes;

  template <typename In>
  SKUD_FORCED auto Load(In in) const {
    using T = typename In::Element;
    const I64 step = kRunsDown ? operands.RowStep(in) : operands.ColumnStep(in);
    if constexpr (In::kIsCoordinate) {
      return Iota<Vec<T, kCount>>() * static_cast<T>(step) +
             static_cast<T>(operands.PositionOf(in, row, column));
    } else if constexpr (kRunsDown ? In::kIsShared : In::kStep == 0) {
      return CarriedLanes<T>(
          Splat<Stored<T, kCount>>(BitCast<Raw<T>>(*operands.At(in, row, column))));
    } else {
      return CarriedLanes<T>(LoadSome<kCount>(operands.At(in, row, column), step, some));
    }
  }

  template <typename T>
  SKUD_FORCED auto Literal(T type, int index) const {
    return Splat<Vec<T, kCount>>(operands.Literal(type, index));
  }

  template <typename M>
  SKUD_FORCED auto Finish(const M* sums) const {
    return Then::Of(simd::Load<Vec<M, kCount>>(sums), *this);
  }

  const ThenOperands<Then>& operands;
  I64 row;
  I64 column;
  I64 some;
};

// Some of a product's elements, by its own rows and columns.
struct Patch {
  I64 row;
  I64 rows;
  I64 column;
  I64 columns;
};

// Finishes a patch, whose sums have rows that are `pitch` apart and end on a whole vector. `a` has
// the Then's arguments, `out`, and the `out_pitch` of its rows.
template <typename Then, typename M>
SKUD_APART void FinishPatch(const auto& a, const M* sums, I64 pitch, const Patch& patch) {
  using Lanes = ThenLanes<Then, false>;
  constexpr int kCount = Lanes::kCount;
  const ThenOperands<Then> operands(a.then_data, a.then_numbers);
  const auto [first_row, rows, first_column, columns] = patch;
  const I64 out_pitch = a.out_pitch;
  typename Then::Out* const out = a.out + first_row * out_pitch + first_column;
  I64 j = 0;
  SKUD_ROLLED
  for (; j + 2 * kCount <= columns; j += 2 * kCount) {
    SKUD_ROLLED
    for (I64 i = 0; i < rows; ++i) {
      const auto left =
          Lanes{operands, first_row + i, first_column + j, kCount}.Finish(sums + i * pitch + j);
      const auto right = Lanes{operands, first_row + i, first_column + j + kCount, kCount}.Finish(
          sums + i * pitch + j + kCount);
      Store(out + i * out_pitch + j, left);
      Store(out + i * out_pitch + j + kCount, right);
    }
  }
  SKUD_ROLLED
  for (; j < columns; j += kCount) {
    const I64 some = Min<I64>(columns - j, kCount);
    SKUD_ROLLED
    for (I64 i = 0; i < rows; ++i)
      StoreSome(out + i * out_pitch + j, 1,
                Lanes{operands, first_row + i, first_column + j, some}.Finish(sums + i * pitch + j),
                some);
  }
}

// The same for a patch of one column, whose sums follow each other. The Then must be flat.
template <typename Then, typename M>
SKUD_APART void FinishColumn(const auto& a, const M* sums, const Patch& patch) {
  using Lanes = ThenLanes<Then, true>;
  const ThenOperands<Then> operands(a.then_data, a.then_numbers);
  for (I64 i = 0; i < patch.rows; i += Lanes::kCount) {
    const Lanes lanes{operands, patch.row + i, patch.column,
                      Min<I64>(patch.rows - i, Lanes::kCount)};
    StoreSome(a.out + lanes.row * a.out_pitch + patch.column, a.out_pitch, lanes.Finish(sums + i),
              lanes.some);
  }
}

// Finishes whole vectors that are in registers, by their row and their place in it.
template <typename Then>
class TileFinisher {
 public:
  SKUD_FORCED TileFinisher(const auto& a, I64 row, I64 column)
      : operands_(a.then_data, a.then_numbers),
        out_(a.out + row * a.out_pitch + column),
        pitch_(a.out_pitch),
        row_(row),
        column_(column) {}

  template <Vector V>
  SKUD_FORCED void operator()(int row, int vector, V sums) const {
    Store(out_ + row * pitch_ + vector * kLanes<V>,
          Then::Of(sums, ThenLanes<Then, false>{operands_, row_ + row, column_ + vector * kLanes<V>,
                                                kLanes<V>}));
  }

 private:
  ThenOperands<Then> operands_;
  typename Then::Out* out_;
  I64 pitch_;
  I64 row_;
  I64 column_;
};

// Asks for the memory that finishing a patch of kColumns will write and read.
template <typename Then, int kColumns>
SKUD_FORCED void PrefetchPatch(const auto& a, const Patch& patch) {
  const auto ask = [&]<typename T>(const T* first, I64 pitch) SKUD_LAMBDA {
    SKUD_ROLLED
    for (I64 i = 0; i < patch.rows; ++i) {
      SKUD_UNROLLED
      for (I64 byte = 0; byte < kColumns * kSize<T>; byte += kLineBytes)
        Prefetch(first + i * pitch, byte);
    }
  };
  ask(a.out + patch.row * a.out_pitch + patch.column, a.out_pitch);
  ForEachOf<0>(typename Then::Inputs{}, [&]<typename In>(In in) SKUD_LAMBDA {
    if constexpr (Then::kIsFlat && In::kStep == 1 && !In::kIsShared && !In::kIsCoordinate) {
      const ThenOperands<Then> operands(a.then_data, a.then_numbers);
      ask(operands.At(in, patch.row, patch.column), operands.RowStep(in));
    }
  });
}

}  // namespace skud::simd
