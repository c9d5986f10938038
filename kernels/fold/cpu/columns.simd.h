#pragma once

#include "kernels/fold/cpu/folding.simd.h"

// Folds whose vectors lie across the rows, one row a lane. A task is one part of a strip of `width`
// rows, of which there are `rows` side by side. The third tensor of `outer` is the strip's first
// row, and `across` has the steps from row to row in the output and the input.

namespace skud::simd {

constexpr I64 kBlockDepth = 8;

// With kIsWhole it has all kBlockDepth elements of each row, and stays in registers.
template <typename F, bool kIsWhole>
struct ColumnBlock {
  using V = typename F::V;

  I64 first;
  I64 count;
  V values[kBlockDepth];

  SKUD_FORCED V Front() const { return values[0]; }
  SKUD_FORCED Ints<V> Offsets(I64 at) const {
    return Splat<Ints<V>>(static_cast<Lane<Ints<V>>>(at));
  }
  SKUD_FORCED void Keep(V /*value*/, I64 /*at*/) const {}

  template <int kChains, typename Sum, typename Step, typename Join>
  SKUD_FORCED Sum Reduce(Sum sum, Step add, Join /*join*/) const {
    if constexpr (kIsWhole) {
      SKUD_UNROLLED
      for (I64 i = 0; i < kBlockDepth; ++i) sum = add(sum, values[i], i);
    } else {
      for (I64 i = 0; i < count; ++i) sum = add(sum, values[i], i);
    }
    return sum;
  }
};

template <typename F, typename Arguments>
class ColumnFolder {
 public:
  using V = typename F::V;
  using T = typename F::Element;
  using State = typename F::State;
  static constexpr int kCount = kLanes<V>;

  // Scratch memory has a cascade for each vector of the strip.
  SKUD_FORCED ColumnFolder(const Arguments& a, void* scratch, const Odometer<3>& strip)
      : a_(a),
        levels_(static_cast<State*>(scratch)),
        x_(a.in + strip.position(1)),
        out_(a.out + strip.position(0)),
        pitch_(a.width / kCount),
        width_(Min(a.width, a.rows - strip.position(2))),
        step_(a.across[1]) {}

  SKUD_FORCED void Run(I64 index, I64 part) {
    State* const partials = reinterpret_cast<State*>(a_.partials) + index * a_.parts * pitch_;
    const I64 first = part * a_.part_length;
    const I64 last = Min(first + a_.part_length, a_.length);
    constexpr bool kScans = F::kKind == FoldKind::kScan;
    if (a_.phase == kSecondOfTwo) {
      for (I64 p = 0; p < (kScans ? part : a_.parts); ++p) {
        ForEachVector([&](I64 v, I64 /*some*/) SKUD_LAMBDA {
          (kScans ? PartsOf(v) : CascadeOf(v)).Add(p, partials[p * pitch_ + v]);
        });
      }
      count_ = kScans ? 0 : a_.parts;
    } else if (!kScans || a_.phase == kFirstOfTwo) {
      ForEachBlockOf(first, last, [&](const auto& block, I64 v, I64 /*some*/) SKUD_LAMBDA {
        CascadeOf(v).Add(count_, F::Of(block));
      });
    }
    if (a_.phase == kFirstOfTwo) {
      ForEachVector([&](I64 v, I64 /*some*/)
                        SKUD_LAMBDA { partials[part * pitch_ + v] = CascadeOf(v).Total(count_); });
    } else if constexpr (kScans) {
      Scan(first, last, part);
    } else if constexpr (F::kKind == FoldKind::kRewrite) {
      Rewrite(first, last);
    } else {
      ForEachVector([&](I64 v, I64 some) SKUD_LAMBDA {
        StoreResults(out_ + v * kCount * a_.across[0], a_.across[0],
                     F::Finish(CascadeOf(v).Total(count_), a_.length), some);
      });
    }
  }

 private:
  SKUD_FORCED Cascade<F> CascadeOf(I64 vector) const { return {levels_ + vector, pitch_}; }

  // A scan has another for the parts before its own, above the levels that its blocks need.
  SKUD_FORCED Cascade<F> PartsOf(I64 vector) const {
    const I64 level = 64 - __builtin_clzll(CeilDiv(a_.part_length, kBlockDepth));
    return {levels_ + level * pitch_ + vector, pitch_};
  }

  template <typename Visit>
  SKUD_FORCED void ForEachVector(Visit visit) const {
    for (I64 v = 0; v * kCount < width_; ++v) visit(v, Min<I64>(width_ - v * kCount, kCount));
  }

  // Calls visit(block, which vector, its lanes), and counts each strip of blocks.
  template <typename Visit>
  SKUD_FORCED void ForEachBlockOf(I64 first, I64 last, Visit visit) {
    const I64 stride = a_.inner[0][2];
    const I64 ahead = a_.ahead;
    ForEachBlock(a_, first, last, kBlockDepth, [&](I64 position, I64 at, I64 count) SKUD_LAMBDA {
      ForEachVector([&](I64 v, I64 some) SKUD_LAMBDA {
        const T* const x = x_ + position + v * kCount * step_;
        if (step_ == 1 && count == kBlockDepth) {
          ColumnBlock<F, true> block;
          block.first = at;
          block.count = kBlockDepth;
          if (some == kCount) {
            SKUD_UNROLLED
            for (int i = 0; i < kBlockDepth; ++i) {
              Prefetch(x + i * stride, ahead);
              block.values[i] = LoadTerms<F>(x + i * stride, 1, kCount);
            }
          } else {
            SKUD_UNROLLED
            for (int i = 0; i < kBlockDepth; ++i)
              block.values[i] = LoadTerms<F>(x + i * stride, 1, Min<I64>(some, kCount - 1));
          }
          visit(block, v, some);
        } else {
          ColumnBlock<F, false> block;
          block.first = at;
          block.count = count;
          SKUD_ROLLED
          for (I64 i = 0; i < count; ++i)
            block.values[i] = LoadTerms<F>(x + i * stride, step_, some);
          visit(block, v, some);
        }
      });
      ++count_;
    });
  }

  SKUD_FORCED void Write(I64 at, I64 vector, I64 some, V value) const {
    T* const to = out_ + at * a_.inner[0][1] + vector * kCount * a_.across[0];
    const auto v = Narrowed<T>(value);
    if (a_.streams != 0 && some == kCount && BitCast<U64>(to) % sizeof(v) == 0) {
      Stream(to, v);
    } else {
      StoreSome(to, a_.across[0], v, some);
    }
  }

  // Each vector's shift and scale go in scratch memory, after the cascades' `levels`.
  SKUD_FORCED void Rewrite(I64 first, I64 last) {
    auto* const rows = reinterpret_cast<ShiftAndScale<V>*>(levels_ + a_.levels * pitch_);
    ForEachVector([&](I64 v, I64 /*some*/) SKUD_LAMBDA {
      rows[v] = F::Prepare(CascadeOf(v).Total(count_), a_.length, a_.eps);
    });
    for (I64 at = first; at < last; ++at) {
      const V weight = F::kParameters > 0 ? Splat<V>(Widen(a_.weight[at * a_.steps[0]])) : V{};
      const V bias = F::kParameters > 1 ? Splat<V>(Widen(a_.bias[at * a_.steps[1]])) : V{};
      ForEachVector([&](I64 v, I64 some) SKUD_LAMBDA {
        const T* const x = x_ + at * a_.inner[0][2] + v * kCount * step_;
        Prefetch(x, a_.ahead);
        Write(at, v, some, F::Apply(rows[v], LoadTerms<F>(x, step_, some), weight, bias));
      });
    }
  }

  SKUD_FORCED void Scan(I64 first, I64 last, I64 part) {
    ForEachBlockOf(first, last, [&](const auto& block, I64 v, I64 some) SKUD_LAMBDA {
      V running{};
      V sums[kBlockDepth];
      SKUD_UNROLLED
      for (I64 i = 0; i < kBlockDepth; ++i)
        sums[i] = running += i < block.count ? block.values[i] : V{};
      CascadeOf(v).AddTo(count_, sums);
      PartsOf(v).AddTo(part, sums);
      for (I64 i = 0; i < block.count; ++i) Write(block.first + i, v, some, sums[i]);
      CascadeOf(v).Add(count_, running);
    });
  }

  const Arguments& a_;
  State* levels_;
  const T* x_;
  decltype(ValueOf(a_.out)) out_;
  I64 pitch_;
  I64 width_;
  I64 step_;
  I64 count_ = 0;  // Of the states in each cascade.
};

template <typename F, typename Arguments>
SKUD_FORCED void FoldColumns(const Arguments& a, I64 begin, I64 end, void* scratch) {
  ForEachPart<3>(a.outer, PartsOfLaunch(a), begin, end,
                 [&](const Odometer<3>& strip, I64 index, I64 part) SKUD_LAMBDA {
                   ColumnFolder<F, Arguments>(a, scratch, strip).Run(index, part);
                 });
  FinishStreaming();
}

}  // namespace skud::simd
