#pragma once

#include "kernels/common/cpu/run.simd.h"
#include "kernels/common/cpu/square.simd.h"
#include "kernels/fold/cpu/folding.simd.h"

// Folds of short rows that are contiguous in the input. A unit is a strip of as many rows as there
// are lanes, and its State has one row a lane, so what is done once a row is done once a strip.
//
// Dim 0 of `outer` is over the strips of `rows` rows. `across` has the steps from row
// to row in the output and the input. `reach` is one past the last position of the input.

namespace skud::simd {

// Folds `count` vectors in kChains sums. The one at i is at(i), and lies at i * pitch in its row.
template <int kChains, typename Sum, typename At, typename Step, typename Join>
SKUD_FORCED Sum ReduceVectors(I64 count, I64 pitch, Sum empty, At at, Step add, Join join) {
  Sum sums[kChains];
  SKUD_UNROLLED
  for (Sum& sum : sums) sum = empty;
  I64 i = 0;
  if (count >= kChains) {
    SKUD_ROLLED
    for (; i + kChains <= count; i += kChains) {
      SKUD_UNROLLED
      for (int c = 0; c < kChains; ++c) sums[c] = add(sums[c], at(i + c), (i + c) * pitch);
    }
    SKUD_UNROLLED
    for (int c = 1; c < kChains; ++c) sums[0] = join(sums[0], sums[c]);
  }
  SKUD_ROLLED
  for (; i < count; ++i) sums[0] = add(sums[0], at(i), i * pitch);
  return sums[0];
}

// A length that is known at run time, or else is kFixed.
template <I64 kFixed>
struct Length {
  static constexpr I64 count = kFixed;  // NOLINT(readability-identifier-naming)
  explicit Length(I64 /*length*/) {}
};

template <>
struct Length<1> {
  static constexpr I64 count = 1;  // NOLINT(readability-identifier-naming)
  static constexpr bool kHasOne = true;
  explicit Length(I64 /*length*/) {}
};

template <>
struct Length<0> {
  I64 count;
  explicit Length(I64 length) : count(length) {}
};

// A strip of very short rows, transposed: vector i has element i of each row.
template <typename F, I64 kFixed>
class TurnedStrip : public Length<kFixed> {
 public:
  using Length<kFixed>::Length;
  using Length<kFixed>::count;
  using V = typename F::V;
  using T = typename F::Element;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kGroup = 16 / kSize<Lane<V>>;  // It reads and writes whole groups.
  static constexpr I64 kLongest = 32;
  static constexpr bool kIsFixed = kFixed > 0;

  // It is the block of folds.simd.h.
  static constexpr I64 first = 0;  // NOLINT(readability-identifier-naming)

  SKUD_FORCED V Front() const { return values_[0]; }
  SKUD_FORCED Ints<V> Offsets(I64 at) const {
    return Splat<Ints<V>>(static_cast<Lane<Ints<V>>>(at));
  }
  SKUD_FORCED void Keep(V value, I64 at) const {
    if constexpr (F::kKeeps) values_[at] = value;
  }
  template <int kChains, typename Sum, typename Step, typename Join>
  SKUD_FORCED Sum Reduce(Sum empty, Step add, Join join) const {
    return ReduceVectors<kChains>(
        count, 1, empty, [&](I64 i) SKUD_LAMBDA { return values_[i]; }, add, join);
  }

  SKUD_FORCED void Read(const T* x, I64 pitch) {
    if constexpr (kFixed > 0) {
      if (pitch == kFixed) {
        SKUD_UNROLLED
        for (int i = 0; i < kFixed; ++i) {
          values_[i] =
              Convert<Lane<V>>(Widened<T>(Input<T, kFixed>{x + i, 0, 0}.template Whole<kCount>(0)));
        }
        return;
      }
    }
    SKUD_ROLLED
    for (I64 column = 0; column < count; column += kGroup) {
      V group[kGroup];
      SKUD_UNROLLED
      for (int i = 0; i < kGroup; ++i) {
        group[i] = Convert<Lane<V>>(Widened<T>(
            BitCast<Stored<T, kCount>>(Pieces<kGroups>(x + i * pitch + column, kGroup * pitch))));
      }
      TransposeWithinGroups(group);
      SKUD_UNROLLED
      for (int i = 0; i < kGroup; ++i) values_[column + i] = group[i];
    }
  }

  SKUD_FORCED typename F::State Fold() const { return F::Of(*this); }

  SKUD_FORCED void Rewrite(ShiftAndScale<V> rows, const Lane<V>* weights, const Lane<V>* biases,
                           T* to) const {
    Write(to, [&](I64 i) SKUD_LAMBDA {
      if constexpr (F::kKeeps) {
        return values_[i] * rows.scale;
      } else {
        return F::Apply(rows, values_[i], Splat<V>(weights[i]), Splat<V>(biases[i]));
      }
    });
  }

  // The running sum starts afresh every so often, so that small terms are not lost beside it.
  SKUD_FORCED void Scan(T* to) const {
    for (I64 start = 0; start < count; start += 8) {
      const V carry = start > 0 ? values_[start - 1] : V{};
      V running{};
      for (I64 i = start; i < Min(start + 8, count); ++i) {
        running += values_[i];
        values_[i] = running + carry;
      }
    }
    Write(to, [&](I64 i) SKUD_LAMBDA { return values_[i]; });
  }

 private:
  static constexpr int kGroups = kCount / kGroup;
  static constexpr I64 kPieceBytes = kGroup * kSize<T>;
  using Word = Unsigned<Min<I64>(kPieceBytes, 8)>;
  static constexpr int kPieceWords = kPieceBytes / kSize<Word>;

  struct InOrder {
    static constexpr int At(int i, int /*lanes*/) { return i; }
  };
  template <int kPiece>
  struct PieceAt {
    static constexpr int At(int i, int /*lanes*/) { return kPiece * kPieceWords + i; }
  };

  // A group of each of kPieces rows that lie `apart`.
  template <int kPieces>
  static SKUD_FORCED Vec<Word, kPieces * kPieceWords> Pieces(const T* from, I64 apart) {
    if constexpr (kPieces == 1) {
      return Load<Vec<Word, kPieceWords>>(from);
    } else if constexpr (kPieces == 2 && kPieceWords == 1) {
      return Vec<Word, 2>{Pieces<1>(from, apart)[0], Pieces<1>(from + apart, apart)[0]};
    } else {
      return Shuffle<InOrder>(Pieces<kPieces / 2>(from, apart),
                              Pieces<kPieces / 2>(from + kPieces / 2 * apart, apart),
                              UpTo<kPieces * kPieceWords>{});
    }
  }

  template <int kPiece = 0>
  SKUD_FORCED void StorePieces(const Vec<Word, kGroups * kPieceWords> (&group)[kGroup],
                               T* to) const {
    SKUD_UNROLLED
    for (int i = 0; i < kGroup; ++i) {
      if constexpr (kPieceWords == 1) {
        const Word word = group[i][kPiece];
        __builtin_memcpy(to + i * count, &word, sizeof(word));
      } else {
        Store(to + i * count, Shuffle<PieceAt<kPiece>>(group[i], group[i], UpTo<kPieceWords>{}));
      }
    }
    if constexpr (kPiece + 1 < kGroups) StorePieces<kPiece + 1>(group, to + kGroup * count);
  }

  // What a row's last group has to spare falls on later rows' first, so that is written last.
  template <typename Make>
  SKUD_FORCED void Write(T* to, Make make) const {
    if constexpr (kFixed == 1) return Store(to, Narrowed<T>(make(0)));
    if constexpr (kFixed == 2) {
      const V pair[] = {make(0), make(1)};
      Store(to, Narrowed<T>(Shuffle<Zip<kCount, 0>>(pair[0], pair[1])));
      return Store(to + kCount, Narrowed<T>(Shuffle<Zip<kCount, 1>>(pair[0], pair[1])));
    }
    SKUD_ROLLED
    for (I64 column = (count - 1) & -kGroup; column >= 0; column -= kGroup) {
      V group[kGroup];
      SKUD_UNROLLED
      for (int i = 0; i < kGroup; ++i) group[i] = make(column + i);
      TransposeWithinGroups(group);
      Vec<Word, kGroups * kPieceWords> stored[kGroup];
      SKUD_UNROLLED
      for (int i = 0; i < kGroup; ++i)
        stored[i] = BitCast<Vec<Word, kGroups * kPieceWords>>(Narrowed<T>(group[i]));
      StorePieces(stored, to + column);
    }
  }

  mutable V values_[kLongest];
};

// A strip of rows that each fill a vector. A row's last vector overlaps the one before.
template <typename F>
class FlatStrip : public Length<0> {
 public:
  using Length::Length;
  using V = typename F::V;
  using T = typename F::Element;
  using State = typename F::State;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kGroup = 1;
  static constexpr I64 kLongest = 256;
  static constexpr bool kIsFixed = false;

  SKUD_FORCED void Read(const T* x, I64 pitch) {
    x_ = x;
    pitch_ = pitch;
  }

  SKUD_FORCED State Fold() {
    constexpr int kWords = kSize<State> / kBytes;
    struct Words {
      Ints<V> all[kWords];
    } strip{};
    Ints<V> lane = Iota<Ints<V>>();
    SKUD_ROLLED
    for (I64 r = 0; r < kCount; ++r, lane -= 1) {
      const auto row = BitCast<Words>(F::Of(RowAt(r)));
      SKUD_UNROLLED
      for (int w = 0; w < kWords; ++w) strip.all[w] = lane == 0 ? row.all[w] : strip.all[w];
    }
    return BitCast<State>(strip);
  }

  SKUD_FORCED void Rewrite(ShiftAndScale<V> rows, const Lane<V>* weights, const Lane<V>* biases,
                           T* to) {
    const I64 length = count;
    SKUD_ROLLED
    for (I64 r = 0; r < kCount; ++r, to += length) {
      const Row row = RowAt(r);
      const ShiftAndScale<V> own{Splat<V>(rows.shift[r]), Splat<V>(rows.scale[r])};
      const auto write = [&](I64 at) SKUD_LAMBDA {
        if constexpr (F::kKeeps) {
          Store(to + at, Narrowed<T>(Load<V>(row.kept + at) * own.scale));
        } else {
          Store(to + at, Narrowed<T>(F::Apply(own, row.At(at), Load<V>(weights + at),
                                              Load<V>(biases + at))));
        }
      };
      SKUD_ROLLED
      for (I64 at = 0; at < length - kCount; at += kCount) write(at);
      write(length - kCount);
    }
  }

  // It writes up to a vector past the strip.
  SKUD_FORCED void Scan(T* to) const {
    const I64 length = count;
    SKUD_ROLLED
    for (I64 r = 0; r < kCount; ++r, to += length) {
      V carry{};
      for (I64 start = 0; start < length; start += 8 * kCount) {
        V running{};
        for (I64 at = start; at < Min(start + 8 * kCount, length); at += kCount) {
          const V own =
              RunningSums(LoadTerms<F>(x_ + r * pitch_ + at, 1, Min<I64>(length - at, kCount)));
          Store(to + at, Narrowed<T>(own + running + carry));
          running += Shuffle<LastLane>(own, own);
        }
        carry += running;
      }
    }
  }

 private:
  // The block of folds.simd.h.
  struct Row {
    using V = typename F::V;
    static constexpr I64 first = 0;  // NOLINT(readability-identifier-naming)

    const T* x;
    I64 count;
    Lane<V>* kept;

    SKUD_FORCED V At(I64 at) const { return LoadTerms<F>(x + at, 1, kCount); }
    SKUD_FORCED V Front() const { return Splat<V>(Widen(*x)); }
    SKUD_FORCED Ints<V> Offsets(I64 at) const {
      return Iota<Ints<V>>() + static_cast<Lane<Ints<V>>>(at);
    }
    SKUD_FORCED void Keep(V value, I64 at) const {
      if constexpr (F::kKeeps) Store(kept + at, value);
    }
    template <int kChains, typename Sum, typename Step, typename Join>
    SKUD_FORCED Sum Reduce(Sum empty, Step add, Join join) const {
      Sum sum = ReduceVectors<kChains>(
          static_cast<U64>(count) / kCount, kCount, empty,
          [&](I64 i) SKUD_LAMBDA { return At(i * kCount); }, add, join);
      if (const I64 rest = count & (kCount - 1); rest != 0) {
        const Sum more = add(sum, At(count - kCount), count - kCount);
        sum = Offsets(rest) >= kCount ? more : sum;
      }
      return Across(sum, join);
    }
  };

  SKUD_FORCED Row RowAt(I64 r) { return {x_ + r * pitch_, count, kept_[F::kKeeps ? r : 0]}; }

  const T* x_;
  I64 pitch_;
  alignas(kBytes) Lane<V> kept_[F::kKeeps ? kCount : 1][kLongest + kCount];
};

// Gathers the results of strips that follow each other, and writes them out in long runs.
template <typename T, I64 kMostAtOnce>
class Staging {
 public:
  explicit Staging(bool streams) : writer_(streams) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  SKUD_FORCED ~Staging() { Flush(); }

  // Where to put up to kMostAtOnce elements, of which the first `count` are for `to`.
  SKUD_FORCED T* For(T* to, I64 count) {
    if (to != start_ + count_ || count_ >= kRun) {
      Flush();
      start_ = to;
    }
    count_ += count;
    return buffer_ + count_ - count;
  }

  // They are wanted elsewhere after all.
  SKUD_FORCED void Withdraw(I64 count) { count_ -= count; }

 private:
  static constexpr I64 kRun = 2048 / kSize<T>;

  SKUD_APART void Flush() {
    if (count_ > 0) CopyRun(writer_, start_, count_, Input<T, 1>{buffer_, 1, 0});
    count_ = 0;
  }

  Writer writer_;
  T* start_ = nullptr;
  I64 count_ = 0;
  alignas(kLineBytes) T buffer_[kRun + kMostAtOnce];
};

template <typename F, typename Strip, typename Arguments>
SKUD_FORCED void FoldStrips(const Arguments& a, I64 begin, I64 end) {
  using V = typename F::V;
  using T = typename F::Element;
  constexpr int kCount = kLanes<V>;
  constexpr I64 kRoom = kCount * Strip::kLongest + kCount;
  constexpr I64 kRunRows = 4 * kCount;
  Strip strip(a.length);
  const I64 length = strip.count;
  const I64 pitch = a.across[1];
  const I64 step = a.inner[0][1];
  const bool is_dense = (step == 1 || length == 1) && (a.across[0] == length || a.rows == 1);
  // From a strip's first element, one past the last that it reads.
  const I64 reads =
      Max<I64>(pitch, 0) * (kCount - 1) + CeilDiv(length, Strip::kGroup) * Strip::kGroup;

  alignas(kBytes) Lane<V> parameters[2][Strip::kLongest];
  for (I64 i = 0; F::kParameters > 0 && i < CeilDiv(length, Strip::kGroup) * Strip::kGroup; ++i) {
    parameters[0][i] = Widen(a.weight[Min(i, length - 1) * a.steps[0]]);
    if (F::kParameters > 1) parameters[1][i] = Widen(a.bias[Min(i, length - 1) * a.steps[1]]);
  }
  Staging<T, F::kKind == FoldKind::kReduction ? 1 : kRoom> staging(a.streams != 0);
  T padded[kRoom];
  const I64 out_pitch = a.across[0];
  const I64 ahead = a.ahead;
  const T* const last_whole = a.in + (a.reach - reads);
  // Of the strip that has been read. Only a reduction heeds `to_step` and `rows`.
  const auto finish = [&](auto* to, I64 to_step, I64 rows) SKUD_LAMBDA {
    if constexpr (F::kKind == FoldKind::kReduction) {
      StoreResults(to, to_step, F::Finish(strip.Fold(), length), rows);
    } else if constexpr (F::kKind == FoldKind::kScan) {
      strip.Scan(to);
    } else {
      strip.Rewrite(F::Prepare(strip.Fold(), length, a.eps), parameters[0], parameters[1], to);
    }
  };
  const auto fold = [&](const T* x, auto* out, I64 rows) SKUD_LAMBDA {
    if (ahead != 0) {
      SKUD_ROLLED
      for (I64 byte = 0; byte < kCount * length * kSize<T>; byte += kLineBytes)
        Prefetch(x, ahead + byte);
    }
    const bool is_whole = rows == kCount && x <= last_whole;
    if (__builtin_expect(!is_whole, 0)) {
      SKUD_ROLLED
      for (I64 r = 0; r < kCount; ++r)
        __builtin_memcpy(padded + r * length, x + Min(r, rows - 1) * pitch, length * kSize<T>);
      Store(padded + kCount * length, Stored<T, kCount>{});
    }
    strip.Read(is_whole ? x : padded, is_whole ? pitch : length);
    if constexpr (F::kKind == FoldKind::kReduction) {
      finish(out, out_pitch, rows);
    } else {
      T* const to = staging.For(out, rows * length);
      finish(to, 1, rows);
      if (is_dense) return;
      staging.Withdraw(rows * length);
      for (I64 i = 0; i < length; ++i) {
        for (I64 r = 0; r < rows; ++r) out[r * out_pitch + i * step] = to[r * length + i];
      }
    }
  };
  ForEachRun(a.outer, begin, end, [&](const auto& at, I64 first, I64 strips) SKUD_LAMBDA {
    const T* const x = a.in + at.position(1);
    auto* const out = a.out + at.position(0);
    const I64 last = Min((first + strips) * kCount, a.rows);
    I64 row = first * kCount;
    // With rows of one or two, a strip is so little work that the tests above would be most of it.
    if constexpr (Strip::kIsFixed) {
      constexpr I64 kOutPitch = F::kKind == FoldKind::kReduction ? 1 : Strip::count;
      const bool is_run = pitch == length && out_pitch == kOutPitch && (step == 1 || length == 1);
      SKUD_ROLLED
      for (; is_run && last - row >= kRunRows && x + (row + kRunRows) * length <= last_whole;
           row += kRunRows) {
        SKUD_ROLLED
        for (I64 byte = 0; byte < kRunRows * length * kSize<T>; byte += kLineBytes)
          Prefetch(x + row * length, ahead + byte);
        auto* to = out + row * kOutPitch;
        if constexpr (F::kKind != FoldKind::kReduction) {
          if (a.streams != 0) to = staging.For(to, kRunRows * length);
        }
        SKUD_UNROLLED
        for (I64 r = 0; r < kRunRows; r += kCount) {
          strip.Read(x + (row + r) * length, length);
          finish(to + r * kOutPitch, 1, kCount);
        }
      }
    }
    SKUD_ROLLED
    for (; row < last; row += kCount)
      fold(x + row * pitch, out + row * out_pitch, Min<I64>(last - row, kCount));
  });
}

}  // namespace skud::simd
