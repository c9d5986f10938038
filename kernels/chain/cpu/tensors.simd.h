#pragma once

#include "kernels/chain/cpu/lanes.simd.h"
#include "kernels/common/cpu/nest.simd.h"
#include "kernels/common/cpu/run.simd.h"

// Reads and writes a chain's tensors within one row, or if kAbreast one strip of rows. A vector's
// kCount lanes lie along the row, or across the strip.

namespace skud::simd {

template <int kCount, bool kAbreast, typename Arguments>
class ChainTensors {
 public:
  static constexpr int kTensors = sizeof(Arguments::steps) / sizeof(I64);

  // The streams of `at` are the tensors, and then the number of a strip's first row.
  SKUD_FORCED ChainTensors(const Arguments& a, const Odometer<kTensors + 1>& at)
      : a_(a), rows_(Min<I64>(a.rows - at.position(kTensors), kCount)) {
    SKUD_UNROLLED
    for (int t = 0; t < kTensors; ++t) positions_[t] = at.position(t);
  }

  // Of a strip.
  SKUD_FORCED I64 rows() const { return rows_; }

  template <typename Of>
  SKUD_FORCED auto* At(Of tensor, I64 column) const {
    return reinterpret_cast<typename Of::Element*>(a_.data[Of::kIndex]) +
           PositionOf(tensor, column);
  }

  // The vector at `column`, of which `some` lanes exist.
  template <typename In>
  SKUD_FORCED auto LoadLanes(In in, I64 column, I64 some) const {
    using T = typename In::Element;
    if constexpr (In::kIsCoordinate) {
      return Iota<Vec<T, kCount>>() * static_cast<T>(LaneStep(in)) +
             static_cast<T>(PositionOf(in, column));
    } else {
      const Input<T, kLaneStep<In>> input{At(in, column), LaneStep(in),
                                          In::kIsShared ? 0 : a_.ahead[In::kIndex]};
      return CarriedLanes<T>(some == kCount ? input.template Whole<kCount>(0)
                                            : input.template Part<kCount>(some));
    }
  }

  template <typename Out>
  SKUD_FORCED void StoreLanes(Out out, I64 column, auto value, I64 some) const {
    StoreSome(At(out, column), LaneStep(out), AsStored<typename Out::Element>(value), some);
  }

  // These two are for what a row has one of.
  template <typename In>
  SKUD_FORCED auto LoadOfRow(In in) const {
    if constexpr (kAbreast) {
      return LoadLanes(in, 0, rows_);
    } else if constexpr (In::kIsCoordinate) {
      return static_cast<typename In::Element>(positions_[In::kIndex]);
    } else {
      return Carried(*At(in, 0));
    }
  }

  template <typename Out>
  SKUD_FORCED void StoreOfRow(Out out, auto value) const {
    if constexpr (kAbreast) {
      StoreLanes(out, 0, value, rows_);
    } else {
      *At(out, 0) = AsStored<typename Out::Element>(value);
    }
  }

  // While the later passes keep the core busy, memory brings the next row.
  template <I64 kBlock, typename... Ins>
  SKUD_FORCED void PrefetchNextRow(List<Ins...> /*inputs*/, [[maybe_unused]] I64 block) const {
    [[maybe_unused]] const auto one = [&]<typename In>(In in) SKUD_LAMBDA {
      if constexpr (In::kStep == 1 && !In::kIsShared && !kAbreast) {
        SKUD_UNROLLED
        for (I64 byte = 0; byte < kBlock * kSize<typename In::Element>; byte += kLineBytes)
          Prefetch(At(in, block), a_.later[In::kIndex] + byte);
      }
    };
    (one(Ins{}), ...);
  }

 private:
  template <typename Of>
  SKUD_FORCED I64 PositionOf(Of /*tensor*/, I64 column) const {
    return positions_[Of::kIndex] +
           column * (Of::kStep == kAnyStep ? a_.steps[Of::kIndex] : Of::kStep);
  }

  template <typename Of>
  static constexpr int kLaneStep = kAbreast ? Of::kAcross : Of::kStep;

  template <typename Of>
  SKUD_FORCED I64 LaneStep(Of /*tensor*/) const {
    return kLaneStep<Of> != kAnyStep ? kLaneStep<Of>
                                     : (kAbreast ? a_.across : a_.steps)[Of::kIndex];
  }

  const Arguments& a_;
  I64 rows_;
  I64 positions_[kTensors];
};

}  // namespace skud::simd
