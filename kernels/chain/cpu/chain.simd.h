#pragma once

#include "kernels/chain/cpu/sums.simd.h"
#include "kernels/chain/cpu/tensors.simd.h"

// Fused chains. A vector has kCount lanes, which lie along a row, or if kAbreast across a strip of
// rows. A unit is one part of one row or strip, and goes through all the passes while it is in the
// cache. But if a row with folds has several parts, each pass is a launch, and the parts leave
// their totals in `partials`.

namespace skud::simd {

// kKept values of each element stay in scratch memory between passes.
template <typename Chain, int kCount, bool kAbreast, int kAtOnce, int kKept, typename Arguments>
class ChainRunner {
  using Tensors = ChainTensors<kCount, kAbreast, Arguments>;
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
  using Sums = RunningTotals<Fold, kCount, kAtOnce>;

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

  SKUD_FORCED ChainRunner(const Arguments& a, const Odometer<Tensors::kTensors + 1>& at, I64 index,
                          I64 part, Writers& writers, void* scratch)
      : a_(a),
        tensors_(a, at),
        writers_(writers),
        kept_(static_cast<U8*>(scratch)),
        index_(index),
        part_(part) {}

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
  SKUD_FORCED auto Load(auto in) const { return tensors_.LoadOfRow(in); }

  template <typename T>
  SKUD_FORCED OfRow<T> Literal(T /*type*/, int index) const {
    return FromLiteral<T>(a_.literals[index]) - OfRow<T>{};
  }

  SKUD_FORCED auto TotalOf(auto fold) const { return totals_[fold].total; }

  SKUD_FORCED void Store(auto out, auto value) const {
    if (part_ == 0) tensors_.StoreOfRow(out, value);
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

    SKUD_FORCED auto Load(auto in) const { return runner.tensors_.LoadLanes(in, column, some); }

    template <typename M>
    SKUD_FORCED auto Spread(M value) const {
      if constexpr (kAbreast) {
        return value;
      } else {
        return Splat<Lanes<M>>(value);
      }
    }

    SKUD_FORCED void Gather(auto fold, auto value) const {
      sums[fold].Join(chain, value, kAbreast ? kCount : some);
    }

    template <typename Out>
    SKUD_FORCED void Store(Out out, auto value) const {
      if constexpr (kAbreast || Out::kStep != 1) {
        runner.tensors_.StoreLanes(out, column, value, some);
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

  // One pass over the part, a block at a time.
  template <int kPass>
  SKUD_FORCED void Sweep() {
    const auto for_each_fold = [](auto visit) SKUD_LAMBDA {
      ForEachOf<kPass>(typename Chain::Totals{}, visit);
    };
    Each<Sums, typename Chain::Totals> sums;
    for_each_fold([&](auto fold) SKUD_LAMBDA { sums[fold].Reset(); });
    const I64 last = Min((part_ + 1) * a_.part_length, a_.length);
    I64 blocks = 0;
    for (I64 block = part_ * a_.part_length; block < last; block += kBlock) {
      SweepBlock<kPass>(sums, block, Min(block + kBlock, last));
      if (++blocks % kBlocksPerBanking == 0)
        for_each_fold([&](auto fold) SKUD_LAMBDA { sums[fold].BankAll(); });
    }
    for_each_fold([&]<typename Fold>(Fold fold) SKUD_LAMBDA {
      if constexpr (kAbreast) {
        totals_[fold].total = sums[fold].Total();
      } else {
        totals_[fold].total = Across(
            sums[fold].Total(), [](auto x, auto y) SKUD_LAMBDA { return Fold::Join(x, y); })[0];
      }
    });
  }

  template <int kPass>
  SKUD_FORCED void SweepBlock(Each<Sums, typename Chain::Totals>& sums, I64 block, I64 end) {
    if constexpr (kPass > 0)
      tensors_.template PrefetchNextRow<kBlock>(typename Chain::Inputs{}, block);
    Each<Target, typename Chain::Outputs> targets;
    ForEachOf<kPass>(typename Chain::Outputs{}, [&]<typename Out>(Out out) SKUD_LAMBDA {
      if constexpr (!kAbreast && Out::kStep == 1)
        targets[out].piece = writers_[out].writer.Next(tensors_.At(out, block), end - block);
    });

    // Whole vectors go kAtOnce at a time, and the rest one by one.
    const I64 whole = kAbreast ? tensors_.rows() : kCount;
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
      ForEachOf<kPass>(typename Chain::Totals{},
                       [&](auto fold) SKUD_LAMBDA { sums[fold].Rotate(); });
    }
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
  const Tensors tensors_;
  Writers& writers_;
  U8* kept_;
  I64 index_;
  I64 part_;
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
