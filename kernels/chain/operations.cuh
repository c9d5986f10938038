#pragma once

#include "kernels/common/portable/elementwise.cuh"

// What a fused chain's source is written in, on single values. That source is a struct with:
//
//   Inputs, Outputs, Totals   the tensors that it reads and writes along a row, and its folds
//   Row<Of>                   the values that do not change along a row
//   Begin<kPass>(row, io)     works out those that are first known in that pass, and in the last
//                             pass stores the rows' outputs
//   Step<kPass>(row, io)      does that pass for one element, or for a vector of them
//
// A kernel calls both for each pass in turn. For Begin, its `io` has Load, Literal, TotalOf and
// Store. For Step it has Load, Spread (a row's value, as an element's), Gather (into a total) and
// Store; and Keep and Kept, if the source was made to keep values between passes.

namespace skud::portable {

// kStep is along a row, and kAcross from row to row. An output is written in kPass.
template <int kIndexOf, typename T, bool kIsCoordinateOf, int kStepOf, int kAcrossOf,
          bool kIsSharedOf, bool kIsAlignedOf, int kPassOf>
struct Tensor {
  using Element = T;
  static constexpr int kIndex = kIndexOf;
  static constexpr bool kIsCoordinate = kIsCoordinateOf;
  static constexpr int kStep = kStepOf;
  static constexpr int kAcross = kAcrossOf;
  static constexpr bool kIsShared = kIsSharedOf;
  static constexpr bool kIsAligned = kIsAlignedOf;
  static constexpr int kPass = kPassOf;
};

// A fold by Add, Maximum or Minimum, whose terms are gathered in kPass.
template <int kIndexOf, typename T, typename F, int kPassOf>
struct Total {
  using Element = T;
  static constexpr int kIndex = kIndexOf;
  static constexpr int kPass = kPassOf;
  static constexpr bool kRounds = kIsSame<F, Add> && math::kIsFloat<T>;

  static SKUD_INLINE T Empty() {
    if constexpr (kIsSame<F, Add>) return 0;
    return kIsSame<F, Maximum> ? math::Lowest<T>() : math::Highest<T>();
  }

  template <typename M>
  static SKUD_INLINE M Join(M a, M b) {
#ifdef SKUD_CUDA
    if constexpr (kIsSame<M, F32> && !kRounds) return ptx::Extreme<kIsSame<F, Maximum>>(a, b);
#endif
    return F::Of(a, b);
  }
};

template <typename... Items>
struct List {
  static constexpr int kCount = sizeof...(Items);
};

// A Part<Item> for each item of a list.
template <template <typename> class Part, typename Items>
struct Each;

template <template <typename> class Part, typename... Items>
struct Each<Part, List<Items...>> : Part<Items>... {
  template <typename Item>
  SKUD_INLINE Part<Item>& operator[](Item /*which*/) {
    return *this;
  }

  template <typename Item>
  SKUD_INLINE const Part<Item>& operator[](Item /*which*/) const {
    return *this;
  }
};

// Calls visit(item) for each item of that pass.
template <int kPass, typename... Items>
SKUD_INLINE void ForEachOf(List<Items...> /*items*/, [[maybe_unused]] auto visit) {
  [[maybe_unused]] const auto one = [&]<typename Item>(Item item) __attribute__((always_inline)) {
    if constexpr (Item::kPass == kPass) visit(item);
  };
  (one(Items{}), ...);
}

// What a chain holds an element's values in.
template <typename T>
using Carrier = Choose<math::kIsFloat<decltype(Exact(T{}))> || sizeof(T) == 8 || kIsSame<T, U32>,
                       decltype(Exact(T{})), I32>;

template <typename T>
SKUD_INLINE Carrier<T> Carried(T stored) {
  return static_cast<Carrier<T>>(Exact(stored));
}

// As a cast makes it.
template <typename To, typename M>
SKUD_INLINE To AsStored(M value) {
  return Cast::Apply(To{}, value, Nothing{}, Nothing{});
}

template <typename To, typename M>
SKUD_INLINE Carrier<To> As(M value) {
  return Carried(AsStored<To>(value));
}

template <typename T>
SKUD_INLINE T FromLiteral(I64 bits) {
  return BitCast<T>(static_cast<Choose<sizeof(T) == 8, U64, U32>>(bits));
}

SKUD_INLINE I32 Flag(bool holds) { return holds ? 1 : 0; }

template <typename M>
SKUD_INLINE M Picked(I32 condition, M yes, M no) {
  return condition != 0 ? yes : no;
}

#ifdef SKUD_CUDA
// Within two ulps, over the whole range. Many quotients by one divisor share all but two products.
SKUD_INLINE F32 Quotient(F32 a, F32 b) {
  const F32 scale = math::Abs(b) < 0x1p-126F ? 0x1p24F : (math::Abs(b) > 0x1p126F ? 0.25F : 1);
  return a * scale * ptx::Reciprocal(b * scale);
}
#endif

// Where lowering has allowed an approximation.
template <typename F, typename M, typename... Divisor>
SKUD_INLINE M Roughly(M x, Divisor... divisor) {
#ifdef SKUD_CUDA
  if constexpr (kIsSame<F, Div>) return Quotient(x, divisor...);
  if constexpr (kIsSame<F, Reciprocal>) return Quotient(1, x);
  if constexpr (kIsSame<F, Rsqrt>) return ptx::Rsqrt(x);
  if constexpr (kIsSame<F, Exp>) return math::ScaledExpFor<F16>(x, 1.0F);
#else
  if constexpr (kIsSame<F, Exp>) return math::ExpFor<F16>(x);
#endif
  return F::template Of<F16>(x, divisor...);
}

}  // namespace skud::portable
