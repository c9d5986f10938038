#pragma once

#include "kernels/common/cpu/writer.simd.h"
#include "kernels/fold/cpu/folding.simd.h"

// Folds whose vectors lie along a row. A task is one part of one row. Unless kStrided, the input,
// the output and the parameters are contiguous along it.

namespace skud::simd {

template <typename F, bool kStrided>
struct RowBlock {
  using V = typename F::V;
  using T = typename F::Element;
  static constexpr int kCount = kLanes<V>;
  static constexpr I64 kMost = 128 * kCount;

  const T* x;
  I64 step;
  I64 first;
  I64 count;
  I64 ahead;
  Lane<V>* kept;

  SKUD_FORCED V At(I64 i, I64 some = kCount) const {
    if constexpr (!kStrided) Prefetch(x + i, ahead);
    return LoadTerms<F>(x + i * (kStrided ? step : 1), kStrided ? step : 1, some);
  }
  SKUD_FORCED V Front() const { return Splat<V>(Widen(*x)); }
  SKUD_FORCED Ints<V> Offsets(I64 at) const {
    return Iota<Ints<V>>() + static_cast<Lane<Ints<V>>>(at);
  }
  SKUD_FORCED void Keep(V value, I64 at) const {
    if constexpr (F::kKeeps) Store(kept + at, value);
  }

  template <int kChains, typename Sum, typename Step, typename Join>
  SKUD_FORCED Sum Reduce(Sum empty, Step add, Join join) const {
    Sum sums[kChains];
    SKUD_UNROLLED
    for (Sum& sum : sums) sum = empty;
    I64 i = 0;
    for (; i + kChains * kCount <= count; i += kChains * kCount) {
      V xs[kChains];
      SKUD_UNROLLED
      for (int c = 0; c < kChains; ++c) xs[c] = At(i + c * kCount);
      SKUD_UNROLLED
      for (int c = 0; c < kChains; ++c) sums[c] = add(sums[c], xs[c], i + c * kCount);
    }
    SKUD_UNROLLED
    for (int c = 1; c < kChains; ++c) sums[0] = join(sums[0], sums[c]);
    SKUD_ROLLED
    for (; i < count; i += kCount) {
      const Sum more = add(sums[0], At(i, Min<I64>(count - i, kCount)), i);
      sums[0] = Offsets(i) < static_cast<Lane<Ints<V>>>(count) ? more : sums[0];
    }
    return Across(sums[0], join);
  }
};

template <typename F, bool kStrided, typename Arguments>
class RowFolder {
 public:
  using V = typename F::V;
  using T = typename F::Element;
  using State = typename F::State;
  using Block = RowBlock<F, kStrided>;
  static constexpr int kCount = kLanes<V>;

  // If `keeps`, scratch memory has room for a whole row's kept values and its blocks' states.
  SKUD_FORCED RowFolder(const Arguments& a, void* scratch)
      : a_(a), kept_(static_cast<Lane<V>*>(scratch)), writer_(!kStrided && a.streams != 0) {}

  SKUD_FORCED void Run(const Odometer<2>& row, I64 index, I64 part) {
    const T* const x = a_.in + row.position(1);
    auto* const out = a_.out + row.position(0);
    State* const partials = reinterpret_cast<State*>(a_.partials) + index * a_.parts;
    const I64 first = part * a_.part_length;
    const I64 last = Min(first + a_.part_length, a_.length);
    count_ = 0;
    if constexpr (F::kKind == FoldKind::kScan) {
      if (a_.phase == kFirstOfTwo) {
        partials[part] = ScanTotal(x, first, last);
      } else {
        Scan(x, out, first, last, partials, part);
      }
    } else {
      if (a_.phase == kSecondOfTwo) {
        for (I64 p = 0; p < a_.parts; ++p) Add(partials[p]);
      } else {
        Fold(x, first, last);
      }
      if (a_.phase == kFirstOfTwo) {
        partials[part] = Total();
      } else if constexpr (F::kKind == FoldKind::kRewrite) {
        Rewrite(x, out, first, last, F::Prepare(Total(), a_.length, a_.eps));
      } else {
        StoreResults(out, 0, F::Finish(Total(), a_.length), 1);
      }
    }
  }

 private:
  SKUD_APART void Add(const State& state) { Cascade<F>{levels_, 1}.Add(count_++, state); }
  SKUD_APART State Total() { return Cascade<F>{levels_, 1}.Total(count_); }
  SKUD_FORCED I64 Step(I64 stride) const { return kStrided ? stride : 1; }
  SKUD_FORCED State* kept_states() const {
    return reinterpret_cast<State*>(kept_ + CeilDiv(a_.length, Block::kMost) * Block::kMost);
  }

  SKUD_FORCED void Fold(const T* x, I64 first, I64 last) {
    const I64 keeps = a_.keeps;
    ForEachBlock(a_, first, last, Block::kMost, [&](I64 position, I64 at, I64 count) SKUD_LAMBDA {
      const State state =
          F::Of(Block{x + position, a_.inner[0][2], at, count, a_.ahead, kept_ + keeps * at});
      if (F::kKeeps && keeps != 0) kept_states()[count_] = state;
      Add(state);
    });
  }

  // Writes make(i, some) at each i of [first, last), in order.
  template <int kAtOnce = kInterleaved, typename Make>
  SKUD_FORCED void Write(T* out, I64 first, I64 last, Make make) {
    const I64 step = Step(a_.inner[0][1]);
    const auto fill = [&](Writer::Piece<T> piece, I64 done) SKUD_LAMBDA {
      I64 i = 0;
      if constexpr (!kStrided) {
        const auto whole = [&](I64 at)
                               SKUD_LAMBDA { return Narrowed<T>(make(first + done + at, kCount)); };
        for (; i + kAtOnce * kCount <= piece.count; i += kAtOnce * kCount)
          piece.template Put<kCount, kAtOnce>(i, whole);
      }
      SKUD_ROLLED
      for (; i < piece.count; i += kCount) {
        const I64 some = Min<I64>(piece.count - i, kCount);
        const auto v = Narrowed<T>(make(first + done + i, some));
        if (piece.streams) {
          Stream(piece.place + i, v);
        } else {
          StoreSome(piece.place + i * step, step, v, some);
        }
      }
    };
    writer_.Write(out + first * step, last - first, fill);
  }

  template <typename Row>
  SKUD_FORCED void Rewrite(const T* x, T* out, I64 first, I64 last, Row row) {
    const I64 later = a_.rewrite_ahead;
    if constexpr (F::kKeeps) {
      if (a_.keeps != 0) {
        const Lane<V>* const kept = kept_;
        for (I64 at = 0; at < last; at += Block::kMost) {
          const V scale = F::ScaleOfKept(row, kept_states()[at / Block::kMost]);
          Write(out, at, Min(at + Block::kMost, last), [&](I64 i, I64 /*some*/) SKUD_LAMBDA {
            Prefetch(x + i, later);
            return Load<V>(kept + i) * scale;
          });
        }
        return;
      }
    }
    const I64 steps[] = {Step(a_.inner[0][2]), Step(a_.steps[0]), Step(a_.steps[1])};
    const T* const weights = a_.weight;
    const T* const biases = a_.bias;
    Write<2>(out, first, last, [&](I64 i, I64 some) SKUD_LAMBDA {
      Prefetch(x + i, later);
      V weight{};
      V bias{};
      if constexpr (F::kParameters > 0)
        weight = LoadTerms<F>(weights + i * steps[1], steps[1], some);
      if constexpr (F::kParameters > 1) bias = LoadTerms<F>(biases + i * steps[2], steps[2], some);
      return F::Apply(row, LoadTerms<F>(x + i * steps[0], steps[0], some), weight, bias);
    });
  }

  // The running sum starts afresh in each block, so that small terms are not lost beside a large
  // total.
  static constexpr int kScanVectors = 8;

  // Calls visit(where it starts, its vectors) for each block, with zeros past the end.
  template <typename Visit>
  SKUD_FORCED void ForEachScanBlock(const T* x, I64 first, I64 last, Visit visit) {
    const I64 step = Step(a_.inner[0][2]);
    for (; first < last; first += kScanVectors * kCount) {
      const Block block{x + first * step, step, first, last - first, a_.ahead, {}};
      V terms[kScanVectors] = {};
      if (!kStrided && block.count >= kScanVectors * kCount) {
        SKUD_UNROLLED
        for (int v = 0; v < kScanVectors; ++v) terms[v] = block.At(v * kCount);
      } else {
        const I64 vectors = Min<I64>(CeilDiv(block.count, kCount), kScanVectors);
        SKUD_ROLLED
        for (I64 v = 0; v < vectors; ++v)
          terms[v] = block.At(v * kCount, Min<I64>(block.count - v * kCount, kCount));
      }
      visit(first, terms);
    }
  }

  // With the very bits of the last sum that Scan makes of a first part.
  SKUD_FORCED State ScanTotal(const T* x, I64 first, I64 last) {
    ForEachScanBlock(x, first, last, [&](I64 /*at*/, V(&terms)[kScanVectors]) SKUD_LAMBDA {
      V running{};
      SKUD_UNROLLED
      for (const V term : terms) running += SumAcross(term);
      Cascade<F>{levels_, 1}.Add(count_++, running);
    });
    return Total();
  }

  // The bits must not depend on where the writer cuts, so blocks are made whole first.
  SKUD_FORCED void Scan(const T* x, T* out, I64 first, I64 last, const State* partials, I64 part) {
    constexpr I64 kRun = 4 * kScanVectors * kCount;
    const Cascade<F> blocks{levels_, 1};
    const Cascade<F> parts{levels_ + 56, 1};
    for (I64 p = 0; p < part; ++p) parts.Add(p, partials[p]);
    alignas(kBytes) Lane<V> sums[kRun + kCount];
    for (; first < last; first += kRun) {
      const I64 stop = Min(first + kRun, last);
      ForEachScanBlock(x, first, stop, [&](I64 at, V(&terms)[kScanVectors]) SKUD_LAMBDA {
        V running{};
        SKUD_UNROLLED
        for (V& term : terms) {
          const V own = RunningSums(term);
          term = own + running;
          running += Shuffle<LastLane>(own, own);
        }
        blocks.AddTo(count_, terms);
        parts.AddTo(part, terms);
        blocks.Add(count_++, running);
        SKUD_UNROLLED
        for (int v = 0; v < kScanVectors; ++v) Store(sums + (at - first) + v * kCount, terms[v]);
      });
      Write(out, first, stop,
            [&](I64 i, I64 /*some*/) SKUD_LAMBDA { return Load<V>(sums + i - first); });
    }
  }

  const Arguments& a_;
  Lane<V>* kept_;
  I64 count_ = 0;  // Of the states in the cascade.
  State levels_[64];
  Writer writer_;
};

template <typename F, bool kStrided, typename Arguments>
SKUD_FORCED void FoldRows(const Arguments& a, I64 begin, I64 end, void* scratch) {
  RowFolder<F, kStrided, Arguments> folder(a, scratch);
  ForEachPart<2>(a.outer, PartsOfLaunch(a), begin, end,
                 [&](const Odometer<2>& row, I64 index, I64 part)
                     SKUD_LAMBDA { folder.Run(row, index, part); });
}

}  // namespace skud::simd
