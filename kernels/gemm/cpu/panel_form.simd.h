#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/square.simd.h"

namespace skud::simd {

// The form in which weights are prepared: for each group, panels of as many columns as fill a cache
// line in the math precision. A panel has those columns' first terms, then their second, and so on.
// For bf16 it has pairs of terms. What lies past the last column or term is zeros.
template <typename T>
struct PanelForm {
  static constexpr int kColumns = kLineBytes / kSize<Math<T>>;
  static constexpr int kTogether = kIsSame<T, Bf16> ? 2 : 1;

  static SKUD_FORCED I64 ElementsOf(I64 terms) {
    return CeilDiv(terms, kTogether) * kTogether * kColumns;
  }
  static SKUD_FORCED I64 PlaceOf(I64 term, I64 column) {
    return (term / kTogether * kColumns + column) * kTogether + term % kTogether;
  }

  // A vector of one term, from a column that is a multiple of the lanes.
  static SKUD_FORCED Vec<Math<T>> Read(const T* panel, I64 term, I64 column) {
    using V = Vec<Math<T>>;
    if constexpr (kTogether == 2) {
      const auto pairs = Load<Bits<V>>(panel + (term & -2) * kColumns + 2 * column);
      return BitCast<V>((term & 1) == 0 ? pairs << 16 : pairs & 0xFFFF0000);
    } else {
      return Widened<T>(Load<Stored<T, kLanes<V>>>(panel + term * kColumns + column));
    }
  }
};

// Counts through the three dims of the terms as they lie in memory. Each dim has its extent, its
// stride, and its stride among the terms. The innermost is last.
class TermCursor {
 public:
  explicit TermCursor(const I64 (&dims)[3][3]) : dims_(dims) {}

  SKUD_FORCED void Next() {
    for (int d = 2; d >= 0; --d) {
      const I64 steps = ++at_[d] < dims_[d][0] ? 1 : 1 - at_[d];
      position += steps * dims_[d][1];
      term += steps * dims_[d][2];
      if (steps == 1) return;
      at_[d] = 0;
    }
  }

  I64 position = 0;
  I64 term = 0;

 private:
  const I64 (&dims_)[3][3];
  I64 at_[3] = {};
};

// A unit is a panel. If it `undoes`, it writes the operand from the form. `strides` are of the
// groups and the columns. A column `is_run` if its terms fill a stretch of memory.
template <typename T>
SKUD_FORCED void PreparePanels(const auto& a, I64 begin, I64 end) {
  using Form = PanelForm<T>;
  constexpr int kColumns = Form::kColumns;
  const I64 terms = a.terms[0][0] * a.terms[1][0] * a.terms[2][0];
  const I64 panels = CeilDiv(a.columns, kColumns);
  for (I64 unit = begin; unit < end; ++unit) {
    const I64 columns = Min<I64>(a.columns - unit % panels * kColumns, kColumns);
    T* const first =
        a.operand + unit / panels * a.strides[0] + unit % panels * kColumns * a.strides[1];
    T* const panel = a.form + unit * Form::ElementsOf(terms);
    const bool is_whole = a.undoes == 0 && columns == kColumns;
    TermCursor cursor(a.terms);
    I64 done = 0;
    if constexpr (kIsSame<T, Math<T>>) {
      constexpr int kSide = kLanes<Vec<T>>;
      for (; is_whole && a.is_run != 0 && done + kSide <= terms; done += kSide) {
        T square[kSide][kColumns];
        for (int j = 0; j < kColumns; j += kSide)
          TransposeSquare(first + j * a.strides[1] + done, a.strides[1], &square[0][j], kColumns);
        for (int i = 0; i < kSide; ++i, cursor.Next())
          __builtin_memcpy(panel + cursor.term * kColumns, square[i], kLineBytes);
      }
      for (; is_whole && a.strides[1] == 1 && done < terms; ++done, cursor.Next())
        __builtin_memcpy(panel + cursor.term * kColumns, first + cursor.position, kLineBytes);
    }
    for (; done < terms; ++done, cursor.Next()) {
      for (I64 j = 0; j < (a.undoes != 0 ? columns : kColumns); ++j) {
        T* const packed = panel + Form::PlaceOf(cursor.term, j);
        T* const given = first + cursor.position + j * a.strides[1];
        if (j >= columns) {
          *packed = T{};
        } else {
          __builtin_memcpy(a.undoes != 0 ? given : packed, a.undoes != 0 ? packed : given,
                           sizeof(T));
        }
      }
    }
    for (I64 j = 0; a.undoes == 0 && terms % Form::kTogether != 0 && j < kColumns; ++j)
      panel[Form::PlaceOf(terms, j)] = T{};
  }
}

}  // namespace skud::simd
