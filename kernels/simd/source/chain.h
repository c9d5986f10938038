#pragma once

#include "kernels/portable/bank.cuh"
#include "kernels/simd/source/chain_lanes.h"
#include "kernels/simd/source/nest.h"
#include "kernels/simd/source/run.h"

// Fused chains. A vector has kCount lanes, which lie along a row, or if kAbreast across a strip of
// rows. A unit is one part of one row or strip, and goes through all the passes while it is in the
// cache. But if a row with folds has several parts, each pass is a launch, and the parts leave
// their totals in `partials`.
//
// The streams of `outer` are the chain's tensors, and then the number of a strip's first row.

namespace skud::simd {

// kKept values of each element stay in scratch memory between passes.
template <typename Chain, int kCount, bool kAbreast, int kAtOnce, int kKept, typename Arguments>
class ChainRunner {
  static constexpr int kTensors = sizeof(Arguments::steps) / sizeof(I64);
  static constexpr I64 kStride = kAbreast ? 1 : kCount;  // The columns that a vector covers.
  // No output of a block is so long that a Writer would cut it.
  static constexpr I64 kBlock = 8 * kStride;
  static constexpr I64 kBlocksPerBanking = 16;

  template <typename T>
  using Lanes = Vec<T, kCount>;
  template <typename T>
  using OfRow = Choose<kAbreast, Lanes<T>, T>;

  template <typename Fold>
  struct Result {
    OfRow<typename Fold::Element> total;
  };

  template <typename Fold>
  struct Sums {
    Lanes<typename Fold::Element> recent[kAtOnce];
    Lanes<typename Fold::Element> banked;
  };

  template <typename Out>
  struct Target {
    Writer::Piece<typename Out::Element> piece;
  };

 public:
  template <typename Out>
  struct OwnWriter {
    Writer writer;
  };
  using Writers = Each<OwnWriter, typename Chain::Outputs>;

  SKUD_FORCED ChainRunner(const Arguments& a, const Odometer<kTensors + 1>& at, I64 index, I64 part,
                          Writers& writers, void* scratch)
      : a_(a),
        writers_(writers),
        kept_(static_cast<U8*>(scratch)),
        index_(index),
        part_(part),
        rows_(Min<I64>(a.rows - at.position(kTensors), kCount)) {
    SKUD_UNROLLED
    for (int t = 0; t < kTensors; ++t) positions_[t] = at.position(t);
  }

  template <int kPass = 0>
  SKUD_FORCED void Run() {
    Chain::template Begin<kPass>(row_, *this);
    constexpr bool kIsLast = kPass + 1 == Chain::kPasses;
    if constexpr (!kIsLast || Chain::kWritesLast) {
      if (a_.pass < 0 || a_.pass == kPass) Sweep<kPass>();
    }
    if constexpr (!kIsLast) {
      if (a_.pass >= 0)
        ForEachOf<kPass>(typename Chain::Totals{}, [&](auto fold) SKUD_LAMBDA { Exchange(fold); });
      if (a_.pass != kPass) Run<kPass + 1>();
    }
  }

  // These four are what Begin sees.
  template <typename In>
  SKUD_FORCED auto Load(In in) const {
    if constexpr (kAbreast) {
      return LoadLanes(in, 0, rows_);
    } else if constexpr (In::kIsCoordinate) {
      return static_cast<typename In::Element>(positions_[In::kIndex]);
    } else {
      return Carried(*At(in, 0));
    }
  }

  template <typename T>
  SKUD_FORCED OfRow<T> Literal(T /*type*/, int index) const {
    return FromLiteral<T>(a_.literals[index]) - OfRow<T>{};
  }

  SKUD_FORCED auto TotalOf(auto fold) const { return totals_[fold].total; }

  template <typename Out>
  SKUD_FORCED void Store(Out out, auto value) const {
    if (part_ != 0) return;
    if constexpr (kAbreast) {
      StoreLanes(out, 0, value, rows_);
    } else {
      *At(out, 0) = AsStored<typename Out::Element>(value);
    }
  }

 private:
  // What Step sees: the vector at `column`, of which `some` lanes exist.
  struct Elements {
    const ChainRunner& runner;
    Each<Sums, typename Chain::Totals>& sums;
    const Each<Target, typename Chain::Outputs>& targets;
    I64 block;
    I64 column;
    I64 some;
    int chain;  // Which of the sums it adds to.

    SKUD_FORCED auto Load(auto in) const { return runner.LoadLanes(in, column, some); }

    template <typename M>
    SKUD_FORCED auto Spread(M value) const {
      if constexpr (kAbreast) {
        return value;
      } else {
        return Splat<Lanes<M>>(value);
      }
    }

    template <typename Fold, Vector V>
    SKUD_FORCED void Gather(Fold fold, V value) const {
      V& sum = sums[fold].recent[chain];
      const V joined = Fold::Join(sum, value);
      if (kAbreast || some == kCount) {
        sum = joined;
      } else {
        sum = Iota<Ints<V>>() < static_cast<Lane<Ints<V>>>(some) ? joined : sum;
      }
    }

    template <typename Out>
    SKUD_FORCED void Store(Out out, auto value) const {
      if constexpr (kAbreast || Out::kStep != 1) {
        runner.StoreLanes(out, column, value, some);
      } else {
        const auto& piece = targets[out].piece;
        const auto stored = AsStored<typename Out::Element>(value);
        if (piece.streams) {
          Stream(piece.place + (column - block), stored);
        } else {
          StoreSome(piece.place + (column - block), 1, stored, some);
        }
      }
    }

    SKUD_FORCED U8* PlaceOf(int which) const {
      return runner.kept_ + (static_cast<U64>(column) / kStride * kKept + which) * kBytes;
    }
    SKUD_FORCED void Keep(auto value, int which) const { simd::Store(PlaceOf(which), value); }
    template <typename T>
    SKUD_FORCED Lanes<T> Kept(T /*type*/, int which) const {
      return simd::Load<Lanes<T>>(PlaceOf(which));
    }
  };

  template <typename Of>
  SKUD_FORCED I64 PositionOf(Of /*tensor*/, I64 column) const {
    return positions_[Of::kIndex] +
           column * (Of::kStep == kAnyStep ? a_.steps[Of::kIndex] : Of::kStep);
  }

  template <typename Of>
  SKUD_FORCED auto* At(Of tensor, I64 column) const {
    return reinterpret_cast<typename Of::Element*>(a_.data[Of::kIndex]) +
           PositionOf(tensor, column);
  }

  template <typename Of>
  static constexpr int kLaneStep = kAbreast ? Of::kAcross : Of::kStep;

  template <typename Of>
  SKUD_FORCED I64 LaneStep(Of /*tensor*/) const {
    return kLaneStep<Of> != kAnyStep ? kLaneStep<Of>
                                     : (kAbreast ? a_.across : a_.steps)[Of::kIndex];
  }

  template <typename In>
  SKUD_FORCED auto LoadLanes(In in, I64 column, I64 some) const {
    using T = typename In::Element;
    if constexpr (In::kIsCoordinate) {
      return Iota<Lanes<T>>() * static_cast<T>(LaneStep(in)) +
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

  // While the later passes keep the core busy, memory brings the next row.
  template <typename... Ins>
  SKUD_FORCED void Foresee(List<Ins...> /*inputs*/, [[maybe_unused]] I64 block) const {
    [[maybe_unused]] const auto one = [&]<typename In>(In in) SKUD_LAMBDA {
      if constexpr (In::kStep == 1 && !In::kIsShared && !kAbreast) {
        SKUD_UNROLLED
        for (I64 byte = 0; byte < kBlock * kSize<typename In::Element>; byte += kLineBytes)
          Prefetch(At(in, block), a_.later[In::kIndex] + byte);
      }
    };
    (one(Ins{}), ...);
  }

  template <int kPass>
  SKUD_FORCED void Sweep() {
    const auto for_each_fold = [](auto visit) SKUD_LAMBDA {
      ForEachOf<kPass>(typename Chain::Totals{}, visit);
    };
    Each<Sums, typename Chain::Totals> sums;
    Each<Target, typename Chain::Outputs> targets;
    for_each_fold([&]<typename Fold>(Fold fold) SKUD_LAMBDA {
      sums[fold].banked = Splat<Lanes<typename Fold::Element>>(Fold::Empty());
      SKUD_UNROLLED
      for (auto& recent : sums[fold].recent) recent = sums[fold].banked;
    });
    const I64 whole = kAbreast ? rows_ : kCount;
    const I64 last = Min((part_ + 1) * a_.part_length, a_.length);
    I64 blocks = 0;
    for (I64 block = part_ * a_.part_length; block < last; block += kBlock) {
      const I64 end = Min(block + kBlock, last);
      if constexpr (kPass > 0) Foresee(typename Chain::Inputs{}, block);
      ForEachOf<kPass>(typename Chain::Outputs{}, [&]<typename Out>(Out out) SKUD_LAMBDA {
        if constexpr (!kAbreast && Out::kStep == 1)
          targets[out].piece = writers_[out].writer.Next(At(out, block), end - block);
      });
      I64 column = block;
      SKUD_ROLLED
      for (; column + kAtOnce * kStride <= end && whole == kCount; column += kAtOnce * kStride) {
        SKUD_UNROLLED
        for (int c = 0; c < kAtOnce; ++c) {
          const Elements io{*this, sums, targets, block, column + c * kStride, kCount, c};
          Chain::template Step<kPass>(row_, io);
        }
      }
      [[maybe_unused]] const I64 rest = end - (end - block) % (kAtOnce * kStride);
      SKUD_ROLLED
      for (; column < end; column += kStride) {
        const Elements io{*this, sums,   targets,
                          block, column, kAbreast ? whole : Min<I64>(end - column, kCount),
                          0};
        Chain::template Step<kPass>(row_, io);
        // The last few rows take the sums in turn too, so that equal rows get equal bits.
        if (!kAbreast || column >= rest) continue;
        for_each_fold([&]<typename Fold>(Fold fold) SKUD_LAMBDA {
          auto& recent = sums[fold].recent;
          const auto used = recent[0];
          SKUD_UNROLLED
          for (int c = 1; c < kAtOnce; ++c) recent[c - 1] = recent[c];
          recent[kAtOnce - 1] = used;
        });
      }
      if (++blocks % kBlocksPerBanking != 0) continue;
      for_each_fold([&]<typename Fold>(Fold fold) SKUD_LAMBDA {
        if constexpr (Fold::kRounds) {
          SKUD_UNROLLED
          for (auto& recent : sums[fold].recent) Bank(sums[fold].banked, recent);
        }
      });
    }
    for_each_fold([&]<typename Fold>(Fold fold) SKUD_LAMBDA {
      auto total = sums[fold].recent[0];
      SKUD_UNROLLED
      for (int c = 1; c < kAtOnce; ++c) total = Fold::Join(total, sums[fold].recent[c]);
      if constexpr (Fold::kRounds) total += sums[fold].banked;
      if constexpr (kAbreast) {
        totals_[fold].total = total;
      } else {
        totals_[fold].total =
            Across(total, [](auto x, auto y) SKUD_LAMBDA { return Fold::Join(x, y); })[0];
      }
    });
  }

  // Leaves this part's total in the launch of its pass, and joins all the parts' in later ones.
  template <typename Fold>
  SKUD_FORCED void Exchange(Fold fold) {
    auto& total = totals_[fold].total;
    const auto partial = [&](I64 part) SKUD_LAMBDA {
      return reinterpret_cast<decltype(&total)>(
          a_.partials + ((index_ * a_.folds + Fold::kIndex) * a_.parts + part) * kBytes);
    };
    if (a_.pass == Fold::kPass) {
      *partial(part_) = total;
      return;
    }
    total = *partial(0);
    SKUD_ROLLED
    for (I64 part = 1; part < a_.parts; ++part) total = Fold::Join(total, *partial(part));
  }

  const Arguments& a_;
  Writers& writers_;
  U8* kept_;
  I64 index_;
  I64 part_;
  I64 rows_;  // Of a strip.
  I64 positions_[kTensors];
  typename Chain::template Row<OfRow> row_;
  Each<Result, typename Chain::Totals> totals_;
};

template <typename Chain, int kCount, bool kAbreast, int kAtOnce, int kKept, typename Arguments>
SKUD_FORCED void RunChain(const Arguments& a, I64 begin, I64 end, void* scratch) {
  using Runner = ChainRunner<Chain, kCount, kAbreast, kAtOnce, kKept, Arguments>;
  typename Runner::Writers writers;
  [&]<typename... Outs>(List<Outs...>) SKUD_LAMBDA {
    (writers[Outs{}].writer.set_streams(a.streams != 0), ...);
  }(typename Chain::Outputs{});
  const I64 parts = a.pass + 1 == Chain::kPasses && !Chain::kWritesLast ? 1 : a.parts;
  ForEachPart<sizeof(a.steps) / sizeof(I64) + 1>(
      a.outer, parts, begin, end, [&](const auto& at, I64 index, I64 part) SKUD_LAMBDA {
        Runner(a, at, index, part, writers, scratch).Run();
      });
}

}  // namespace skud::simd
