#pragma once

#include "kernels/attention/sight.cuh"
#include "kernels/common/portable/math.cuh"
#include "kernels/common/portable/plain.cuh"

namespace skud::portable {

// A unit is 16 features of one query's output. It finds the largest score, and then goes through
// the keys again. Gives whether its length was in range.
template <typename Mask>
SKUD_INLINE bool AttendPlainly(const auto& a, I64 unit) {
  constexpr int kFeatures = 16;
  const F32 unseen = math::Lowest<F32>();
  const I64 parts = (a.width + kFeatures - 1) / kFeatures;
  const I64 first = unit % parts * kFeatures;
  const I64 query = unit / parts % a.queries;
  const I64 head = unit / parts / a.queries % a.heads;
  const I64 batch = unit / parts / a.queries / a.heads;
  const Sight sight(a, batch);

  const auto score_of = [&](I64 key) {
    F32 bias = 0;
    if constexpr (!kIsSame<Mask, void>) {
      const Mask stored =
          RowOf(a.mask, a.mask_strides, batch, head, query)[key * a.mask_strides[3]];
      if constexpr (kIsSame<Mask, Bool>) {
        bias = stored.bits != 0 ? 0 : unseen;
      } else {
        bias = Widen(stored);
      }
    }
    if (bias == unseen) return bias;
    const auto* const q = RowOf(a.q, a.q_strides, batch, head, query);
    const auto* const k = RowOf(a.k, a.k_strides, batch, head / a.group, key);
    LongSum dot;
    for (I64 d = 0; d < a.depth; ++d)
      dot.Add(Widen(q[d * a.q_strides[3]]) * a.scale * Widen(k[d * a.k_strides[3]]));
    return dot.Total() + bias;
  };
  F32 largest = unseen;
  for (I64 key = 0; key < sight.EndFor(query); ++key)
    largest = math::Larger(largest, score_of(key));

  LongSum total;
  LongSum sums[kFeatures];
  for (I64 key = 0; key < sight.EndFor(query) && largest != unseen; ++key) {
    const F32 weight = math::Exp(score_of(key) - largest);
    const auto* const v = RowOf(a.v, a.v_strides, batch, head / a.group, key);
    total.Add(weight, weight != 0);
    SKUD_UNROLL
    for (int e = 0; e < kFeatures; ++e)
      sums[e].Add(weight * Widen(v[Min(first + e, a.width - 1) * a.v_strides[3]]), weight != 0);
  }
  auto* const out = RowOf(a.out, a.out_strides, batch, head, query) + first;
  SKUD_UNROLL
  for (int e = 0; e < kFeatures; ++e) {
    if (first + e < a.width)
      StoreRounded(out + e, largest == unseen ? 0 : sums[e].Total() / total.Total());
  }
  return sight.is_in_range();
}

}  // namespace skud::portable
