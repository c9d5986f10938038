#pragma once

#include "kernels/common/cpu/nest.simd.h"
#include "kernels/common/cpu/run.simd.h"

// Maps that read each input at the output's coordinates. A task is `grain` of the `count` elements,
// in the order of `nest`, whose tensors are the output and then the inputs.

namespace skud::simd {

template <typename Arguments, typename Visit>
SKUD_FORCED void ForEachRunOfTasks(const Arguments& a, I64 begin, I64 end, Visit visit) {
  ForEachRun(a.nest, begin * a.grain, Min(end * a.grain, a.count), visit);
}

// The kWhich-th input, at `data`.
template <int kWhich, int kStep, typename T>
struct Operand {
  using Element = T;

  const T* data;

  template <typename Arguments, typename Row>
  SKUD_FORCED Input<T, kStep> At(const Arguments& a, const Row& row, I64 column) const {
    return Input<T, kStep>{data + row.position(1 + kWhich), a.nest[0][2 + kWhich], a.ahead[kWhich]}
        .From(column);
  }
};

struct Copying {
  template <typename Scalar, Vector V>
  static SKUD_FORCED V Apply(Scalar /*scalar*/, V x) {
    return x;
  }
};

// F is Copying, one of functions.simd.h or cast.simd.h, or void for a fill. A vector has kCount
// lanes. With kScatters, the output's elements lie apart.
template <typename F, int kCount, bool kScatters, typename Arguments, typename... Operands>
SKUD_FORCED void MapAffine(const Arguments& a, I64 begin, I64 end, Operands... operands) {
  const auto scalar = a.scalar;
  const auto make = [scalar](auto... inputs) SKUD_LAMBDA {
    if constexpr (sizeof...(Operands) == 0) {
      return Input<decltype(ValueOf(scalar)), 0>{&scalar, 0, 0}.template Whole<kCount>(0);
    } else {
      return F::Apply(scalar, inputs...);
    }
  };
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    auto* const to = a.out + row.position(0);
    if constexpr (kScatters) {
      const I64 step = a.nest[0][1];
      for (I64 i = column; i < column + count; i += kCount) {
        const I64 some = Min<I64>(column + count - i, kCount);
        Scatter(to + i * step, step, make(operands.At(a, row, i).template Part<kCount>(some)...),
                some);
      }
    } else {
      WriteRun<kCount, kIsSame<F, Copying> || kIsSame<F, void> ? 1 : kInterleaved>(
          writer, to + column, count, make, operands.At(a, row, column)...);
    }
  });
}

}  // namespace skud::simd
