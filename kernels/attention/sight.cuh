#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// Which keys the queries of one item of the batch may see, before any mask.
//
// An attention's arguments are `out`, `q`, `k`, `v` and `mask`, each with its `_strides`;
// `lengths`; `sight`, which has whether there are lengths, their stride, and causal none, start or
// end as 0, 1 or 2; the extents `heads`, `group`, `queries`, `keys`, `depth` and `width`; and
// `scale`.
class Sight {
 public:
  SKUD_INLINE Sight(const auto& a, I64 batch) : keys_(a.keys) {
    if (a.sight[0] != 0) {
      I32 length = 0;
#ifdef SKUD_CUDA
      length = a.lengths[batch * a.sight[1]];
#else
      __builtin_memcpy(&length, a.lengths + batch * a.sight[1], sizeof(length));
#endif
      keys_ = Min<I64>(Max(length, 0), keys_);
      is_in_range_ = keys_ == length;
    }
    seen_by_first_ = a.sight[2] == 0 ? keys_ : (a.sight[2] == 1 ? 1 : keys_ - a.queries + 1);
  }

  // A query sees the keys before this one. It may be negative.
  SKUD_INLINE I64 EndFor(I64 query) const { return Min(keys_, seen_by_first_ + query); }
  SKUD_INLINE bool is_in_range() const { return is_in_range_; }

 private:
  I64 keys_;
  I64 seen_by_first_;
  bool is_in_range_ = true;
};

// The first element of a row of a tensor.
SKUD_INLINE auto* RowOf(auto* tensor, const auto& strides, I64 batch, I64 head, I64 row) {
  return tensor + batch * strides[0] + head * strides[1] + row * strides[2];
}

}  // namespace skud::portable
