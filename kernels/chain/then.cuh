#pragma once

#include "kernels/chain/operations.cuh"
#include "kernels/common/portable/cast.cuh"

// The chain that finishes a product. Its source is a struct with:
//
//   Inputs      the tensors that it reads
//   kIsShort    whether it is quick to compile many times over
//   Of(y, io)   the stored result for an element, or for a vector of them. `io` has Load and
//   Literal

namespace skud::portable {

// Maximum and Minimum, for a bound that is not NaN.
template <typename M>
SKUD_INLINE M AtLeast(M x, M bound) {
  return bound > x ? bound : x;
}

template <typename M>
SKUD_INLINE M AtMost(M x, M bound) {
  return bound < x ? bound : x;
}

// A copy of the arguments, which a compiler can keep in registers.
template <typename Then>
class ThenOperands {
 public:
  SKUD_INLINE ThenOperands(const auto& data, const auto& numbers) {
    Copy<0, Then::kTensors>(data, data_);
    Copy<0, kNumbers>(numbers, numbers_);
  }

  template <typename In>
  SKUD_INLINE I64 ColumnStep(In in) const {
    return In::kStep == 0 || In::kStep == 1 ? In::kStep : Stride(in, 3);
  }

  // If the rows are flat.
  template <typename In>
  SKUD_INLINE I64 RowStep(In in) const {
    return In::kIsShared ? 0 : Stride(in, 2);
  }

  template <typename In>
  SKUD_INLINE I64 PositionOf(In in, I64 row, I64 column) const {
    if constexpr (Then::kIsFlat || In::kIsShared) {
      return row * RowStep(in) + column * ColumnStep(in);
    } else {
      const I64 outer = row / numbers_[1];
      return outer / numbers_[0] * Stride(in, 0) + outer % numbers_[0] * Stride(in, 1) +
             row % numbers_[1] * Stride(in, 2) + column * ColumnStep(in);
    }
  }

  template <typename In>
  SKUD_INLINE auto* At(In in, I64 row, I64 column) const {
    return reinterpret_cast<const typename In::Element*>(data_[In::kIndex]) +
           PositionOf(in, row, column);
  }

  template <typename T>
  SKUD_INLINE T Literal(T /*type*/, int index) const {
    return FromLiteral<T>(numbers_[kFirstLiteral + index]);
  }

  // One element's result.
  SKUD_INLINE typename Then::Out Finish(auto y, I64 row, I64 column) const {
    return Then::Of(y, OneElement{*this, row, column});
  }

 private:
  // The numbers are the extents of the second and third outer dims, each tensor's four strides, and
  // the literals.
  static constexpr int kFirstLiteral = 2 + 4 * Then::kTensors;
  static constexpr int kNumbers = kFirstLiteral + Then::kLiterals;

  // GCC would make a loop a copy through memory, whose loads then wait for all earlier stores.
  template <int kFirst, int kCount>
  static SKUD_INLINE void Copy(const auto& from, auto& to) {
    if constexpr (kCount == 1) {
      to[kFirst] = from[kFirst];
    } else if constexpr (kCount > 1) {
      Copy<kFirst, kCount / 2>(from, to);
      Copy<kFirst + kCount / 2, kCount - kCount / 2>(from, to);
    }
  }

  struct OneElement {
    template <typename In>
    SKUD_INLINE auto Load(In in) const {
      if constexpr (In::kIsCoordinate) {
        return static_cast<typename In::Element>(operands.PositionOf(in, row, column));
      } else {
        return Carried(*operands.At(in, row, column));
      }
    }

    SKUD_INLINE auto Literal(auto type, int index) const { return operands.Literal(type, index); }

    const ThenOperands& operands;
    I64 row;
    I64 column;
  };

  template <typename In>
  SKUD_INLINE I64 Stride(In /*in*/, int dim) const {
    return numbers_[2 + 4 * In::kIndex + dim];
  }

  const U8* data_[Then::kTensors];
  I64 numbers_[kNumbers];
};

}  // namespace skud::portable
