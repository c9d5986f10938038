#pragma once

#include "kernels/common/cuda/rough.cuh"
#include "kernels/common/portable/elementwise.cuh"
#include "kernels/map/cuda/reader.cuh"

// The reader of a function of up to three inputs, each read at the output's coordinates.

namespace skud::device {

// Stands for the inputs that a function of fewer than three lacks.
struct NoInput {
  template <int kLanes>
  struct Batch {
    SKUD_INLINE Array<Nothing, kLanes> Value() const { return {}; }
  };

  SKUD_INLINE int RowAt(const auto& /*at*/) const { return 0; }
  SKUD_INLINE Nothing At(I64 /*row*/, I64 /*column*/) const { return {}; }
  template <int kLanes>
  SKUD_INLINE bool Reaches(I64 /*row*/, I64 /*column*/) const {
    return true;
  }
  SKUD_INLINE void Load(I64 /*row*/, I64 /*column*/, auto& /*batch*/) const {}
};

template <typename F, typename T, typename Index, typename Scalar, typename A = NoInput,
          typename B = NoInput, typename C = NoInput>
struct AffineReader {
  static constexpr bool kFetches = true;

  struct Row {
    Index a, b, c;
  };

  template <int kLanes>
  struct Batch {
    typename A::template Batch<kLanes> a;
    typename B::template Batch<kLanes> b;
    typename C::template Batch<kLanes> c;
  };

  Scalar scalar;
  A a;
  B b;
  C c;

  SKUD_INLINE Row RowAt(const auto& at) const { return {a.RowAt(at), b.RowAt(at), c.RowAt(at)}; }

  SKUD_INLINE T At(Row row, Index column) const {
    return F::Apply(scalar, a.At(row.a, column), b.At(row.b, column), c.At(row.c, column));
  }

  template <bool kSeamless, int kLanes>
  SKUD_INLINE bool Fetch(Row row, Index column, bool wanted, Batch<kLanes>& batch) const {
    const bool a_reaches = a.template Reaches<kLanes>(row.a, column);
    const bool b_reaches = b.template Reaches<kLanes>(row.b, column);
    const bool c_reaches = c.template Reaches<kLanes>(row.c, column);
    if (!(wanted & a_reaches & b_reaches & c_reaches)) return false;
    a.Load(row.a, column, batch.a);
    b.Load(row.b, column, batch.b);
    c.Load(row.c, column, batch.c);
    return true;
  }

  template <int kLanes>
  SKUD_INLINE Vec<T, kLanes> Finish(const Batch<kLanes>& batch) const {
    const auto x = batch.a.Value();
    if constexpr (kIsSame<F, Copy>) {
      return x;
    } else {
      const auto y = batch.b.Value();
      const auto z = batch.c.Value();
      return Vec<T, kLanes>::Generate([&](int j) { return F::Apply(scalar, x[j], y[j], z[j]); });
    }
  }
};

}  // namespace skud::device
