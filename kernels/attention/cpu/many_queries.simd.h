#pragma once

#include "kernels/attention/cpu/blocks.simd.h"

namespace skud::simd {

// Attention with the queries across the lanes, so that softmax needs no shuffle. A strip is
// kVectors of queries. Its scores are the product of a block of kKeys keys and the transposed
// queries, and its sums are that of the transposed values and the weights.
//
// A unit is `unit_queries` of one head. Its strips take each block in turn, so a block is copied
// once.
template <typename T, typename Mask, int kDepth, int kWidth, int kRows, int kVectors, int kKeys>
class ManyQueries {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    const I64 parts = CeilDiv(a.queries, a.unit_queries);
    for (I64 unit = begin; unit < end; ++unit) {
      const I64 first = unit % parts * a.unit_queries;
      const I64 batch = unit / parts / a.heads;
      const I64 head = unit / parts % a.heads;
      const Sight sight(a, batch);
      ForEachRun(
          Min(a.unit_queries, a.queries - first),
          [&](I64 i) SKUD_LAMBDA { return PhaseOf<Mask, kKeys>(a, sight, batch, head, first + i); },
          [&](I64 i, I64 count, I64 phase) SKUD_LAMBDA {
            ManyQueries(*static_cast<Memory*>(scratch), batch, head)
                .Attend(a, first + i, count, phase);
          });
    }
  }

 private:
  static constexpr int kQueries = kVectors * kFloats;
  static constexpr int kKeyPitch = PaddedFeatures(kDepth);
  static constexpr int kValuePitch = PaddedFeatures(kWidth);

  using ScoreTile = PanelTile<F32, kRows, kVectors, TileLayout{.panel_step = kQueries}>;
  using ValueTile =
      PanelTile<F32, kRows, kVectors, TileLayout{.row_step = kValuePitch, .panel_step = kQueries}>;

  struct Strip {
    F32 queries[kKeyPitch][kQueries];
    F32 sums[kValuePitch][kQueries];
    Floats largest[kVectors];
    Floats totals[kVectors];
  };

  struct Memory {
    F32 keys[kKeys * kKeyPitch];
    F32 values[kKeys * kValuePitch];
    F32 scores[kKeys][kQueries];
    F32 biases[kKeys][kQueries];
    F32 rows[kQueries * Max(kKeys, kValuePitch)];  // Of the mask, a block's sums, or the output.
    const F32* key_rows[kKeys];
    const F32* value_columns[kValuePitch];
    Strip strips[1];  // And as many more as a unit has.
  };

  enum class Masking : U8 { kNone, kSome, kAll };

  ManyQueries(Memory& memory, I64 batch, I64 head)
      : memory_(memory), strips_(memory.strips), batch_(batch), head_(head) {}

  SKUD_APART void Attend(const auto& a, I64 first, I64 queries, I64 phase) {
    const Sight sight(a, batch_);
    const I64 strips = CeilDiv(queries, kQueries);
    for (I64 i = 0; i < kKeys; ++i) memory_.key_rows[i] = memory_.keys + i * kKeyPitch;
    for (I64 e = 0; e < kWidth; ++e) memory_.value_columns[e] = memory_.values + e;
    for (I64 s = 0; s < strips; ++s)
      Begin(a, strips_[s], first + s * kQueries, Min<I64>(queries - s * kQueries, kQueries));

    const I64 last = sight.EndFor(first + queries - 1);
    for (I64 block = 0, key = 0; key < last; key = StartOf<kKeys>(++block, phase)) {
      const I64 end = Min(StartOf<kKeys>(block + 1, phase), last);
      bool is_copied = false;
      for (I64 s = 0; s < strips; ++s) {
        const I64 query = first + s * kQueries;
        const I64 count = Min<I64>(queries - s * kQueries, kQueries);
        const I64 keys = Min(sight.EndFor(query + count - 1), end) - key;
        const Masking masking = keys > 0 ? ReadMask(a, query, count, key, keys) : Masking::kAll;
        if (masking == Masking::kAll) continue;
        if (!is_copied) {
          CopyFeatures<kDepth>(RowOf(a.k, a.k_strides, batch_, head_ / a.group, key), a.k_strides,
                               end - key, kKeys, memory_.keys);
          CopyFeatures<kWidth>(RowOf(a.v, a.v_strides, batch_, head_ / a.group, key), a.v_strides,
                               end - key, kKeys, memory_.values);
          is_copied = true;
        }
        AddBlock(strips_[s], keys, masking, sight.EndFor(query) - key);
      }
    }
    for (I64 s = 0; s < strips; ++s)
      Finish(a, strips_[s], first + s * kQueries, Min<I64>(queries - s * kQueries, kQueries));
  }

  SKUD_FORCED void Begin(const auto& a, Strip& strip, I64 query, I64 count) const {
    Packer<T, false>::template Panels<kQueries>(RowOf(a.q, a.q_strides, batch_, head_, query),
                                                a.q_strides[3], a.q_strides[2], kDepth, count,
                                                strip.queries[0], 0);
    const F32 scale = a.scale;
    for (I64 i = 0; i < kDepth * kQueries; i += kFloats)
      Store(strip.queries[0] + i, Load<Floats>(strip.queries[0] + i) * scale);
    for (I64 i = 0; i < kValuePitch * kQueries; i += kFloats) Store(strip.sums[0] + i, Floats{});
    for (int v = 0; v < kVectors; ++v) {
      strip.largest[v] = Splat<Floats>(kUnseen);
      strip.totals[v] = Floats{};
    }
  }

  // If it masks some, it leaves their biases.
  SKUD_FORCED Masking ReadMask(const auto& a, I64 query, I64 count, I64 key, I64 keys) {
    if constexpr (kIsSame<Mask, void>) {
      return Masking::kNone;
    } else {
      const I64 step = a.mask_strides[3];
      const I64 rows = a.mask_strides[2] == 0 ? 1 : count;
      Ints<Floats> is_seen{};
      Ints<Floats> is_biased{};
      for (I64 i = 0; i < rows; ++i) {
        const Mask* const row =
            RowOf(a.mask, a.mask_strides, batch_, head_, query + i) + key * step;
        Prefetch(row, 2 * kKeys * step * kSize<Mask>);
        for (I64 j = 0; j < keys; j += kFloats) {
          const Floats bias = BiasOf(row + j * step, step, Min<I64>(keys - j, kFloats));
          is_seen |= bias != kUnseen;
          is_biased |= (bias != 0) & (Iota<Ints<Floats>>() < static_cast<I32>(keys - j));
          Store(memory_.rows + i * kKeys + j, bias);
        }
      }
      if (!Any(is_seen) || !Any(is_biased)) return Any(is_seen) ? Masking::kNone : Masking::kAll;
      for (I64 i = 0; i < kQueries; i += kFloats) {
        for (I64 j = 0; j < keys; j += kFloats)
          TransposeSquare(memory_.rows + (rows == 1 ? 0 : i * kKeys) + j, rows == 1 ? 0 : kKeys,
                          &memory_.biases[j][i], kQueries);
      }
      return Masking::kSome;
    }
  }

  // The strip's first query sees `seen` of the keys, and each later one sees one more.
  SKUD_APART void AddBlock(Strip& strip, I64 keys, Masking masking, I64 seen) {
    MultiplyRows<ScoreTile>(memory_.key_rows, keys, strip.queries[0], kDepth, memory_.scores[0]);
    for (int v = 0; v < kVectors; ++v) {
      F32* const scores = memory_.scores[0] + v * kFloats;
      const auto change = [&](I64 from, auto changed) SKUD_LAMBDA {
        for (I64 j = from; j < keys; ++j)
          Store(scores + j * kQueries, changed(j, Load<Floats>(scores + j * kQueries)));
      };
      if (masking == Masking::kSome)
        change(0, [&](I64 j, Floats score) SKUD_LAMBDA {
          return Biased(score, Load<Floats>(&memory_.biases[j][v * kFloats]));
        });
      change(Max<I64>(seen + v * kFloats, 0), [&](I64 j, Floats score) SKUD_LAMBDA {
        return Iota<Ints<Floats>>() > static_cast<I32>(j - seen - v * kFloats) ? score : kUnseen;
      });
    }
    Floats largest[kVectors];
    Floats totals[kVectors] = {};
    Weigh(keys, largest, totals);
    F32* const sums = memory_.rows;
    MultiplyRows<ValueTile>(memory_.value_columns, kWidth, memory_.scores[0], keys, sums);
    SKUD_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const Blend blend(strip.largest[v], largest[v]);
      strip.largest[v] = blend.largest;
      strip.totals[v] = blend(strip.totals[v], totals[v]);
      for (I64 i = v * kFloats; i < kWidth * kQueries; i += kQueries)
        Store(strip.sums[0] + i, blend(Load<Floats>(strip.sums[0] + i), Load<Floats>(sums + i)));
    }
  }

  // Turns the scores into weights.
  SKUD_FORCED void Weigh(I64 keys, Floats (&largest)[kVectors], Floats (&totals)[kVectors]) {
    F32* const scores = memory_.scores[0];
    SKUD_UNROLLED
    for (int v = 0; v < kVectors; ++v) largest[v] = Splat<Floats>(kUnseen);
    for (I64 j = 0; j < keys; ++j) {
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        largest[v] = Higher(Load<Floats>(scores + j * kQueries + v * kFloats), largest[v]);
    }
    Floats bases[kVectors];
    SKUD_UNROLLED
    for (int v = 0; v < kVectors; ++v) bases[v] = BaseOf(largest[v]);
    _Pragma("GCC unroll 2") for (I64 j = 0; j < keys; ++j) {
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const Floats weight =
            WeightOf(Load<Floats>(scores + j * kQueries + v * kFloats) - bases[v]);
        Store(scores + j * kQueries + v * kFloats, weight);
        totals[v] += weight;
      }
    }
  }

  SKUD_FORCED void Finish(const auto& a, const Strip& strip, I64 query, I64 count) {
    for (I64 i = 0; i < count; i += kFloats) {
      for (I64 e = 0; e < kWidth; e += kFloats)
        TransposeSquare(&strip.sums[e][i], kQueries, memory_.rows + i * kValuePitch + e,
                        kValuePitch);
    }
    for (I64 i = 0; i < count; ++i)
      StoreMean<kWidth>(memory_.rows + i * kValuePitch, strip.totals[i / kFloats][i % kFloats],
                        RowOf(a.out, a.out_strides, batch_, head_, query + i));
  }

  Memory& memory_;
  Strip* strips_;
  I64 batch_;
  I64 head_;
};

}  // namespace skud::simd
