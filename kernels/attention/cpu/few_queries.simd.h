#pragma once

#include "kernels/attention/cpu/blocks.simd.h"

namespace skud::simd {

// Attention whose time goes on reading the keys and values, which it does once. The rows are all
// the queries that share a key head, and vectors lie along the keys and then along the features.
//
// A unit is a key head. If the launch `splits`, it is one of a head's `blocks`, and leaves its rows
// in `partials`. A second launch, which `merges`, then blends those in order.
template <typename T, typename Mask, int kDepth, int kWidth, int kKeys>
class FewQueries {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    Memory& memory = *static_cast<Memory*>(scratch);
    const I64 rows = a.group * a.queries;
    const I64 parts = a.splits != 0 && a.merges == 0 ? a.blocks : 1;
    Row* const partials = reinterpret_cast<Row*>(a.partials);
    for (I64 unit = begin; unit < end; ++unit) {
      const Head head{unit / parts * a.group / a.heads, unit / parts * a.group % a.heads};
      const Sight sight(a, head.batch);
      const I64 blocks =
          Min(CeilDiv(Max<I64>(sight.EndFor(a.queries - 1), 0), kKeys) + a.aligns, a.blocks);
      if (a.merges == 0 && (unit == begin || unit % parts == 0)) Begin(a, head, sight, memory);
      if (a.splits != 0 && a.merges == 0) {
        if (unit % parts < blocks)
          Attend(a, head, sight, unit % parts, memory, partials + unit * rows);
        continue;
      }
      for (I64 r = 0; r < rows; ++r) memory.so_far[r] = {.largest = kUnseen};
      for (I64 block = 0; block < blocks; ++block) {
        if (a.merges == 0) Attend(a, head, sight, block, memory, memory.of_block);
        BlendRows(memory.so_far,
                  a.merges == 0 ? memory.of_block : partials + (unit * a.blocks + block) * rows,
                  rows);
      }
      for (I64 r = 0; r < rows; ++r)
        StoreMean<kWidth>(
            memory.so_far[r].sums, memory.so_far[r].total,
            RowOf(a.out, a.out_strides, head.batch, head.first + r / a.queries, r % a.queries));
    }
  }

 private:
  static constexpr int kMostRows = 32;
  static constexpr int kKeyPitch = PaddedFeatures(kDepth);
  static constexpr int kValuePitch = PaddedFeatures(kWidth);
  static constexpr int kStrip = 32;  // Of keys, or of features.
  static constexpr int kTileRows = kFloats == 16 ? 6 : (kFloats == 8 ? 3 : 1);
  using ScoreTile = PanelTile<F32, kTileRows, kStrip / kFloats, TileLayout{.panel_step = kStrip}>;
  using ValueTile =
      PanelTile<F32, kTileRows, kStrip / kFloats, TileLayout{.panel_step = kValuePitch}>;

  // The query heads of one key head.
  struct Head {
    I64 batch;
    I64 first;
  };

  // If it has seen no key, its total is 0 and its sums are not set.
  struct alignas(kLineBytes) Row {
    F32 sums[(kWidth + kStrip - 1) / kStrip * kStrip];
    F32 largest;
    F32 total;
  };

  // Asks for the keys and then the values of the next block, a few at a time between other work. A
  // CPU drops prefetches that come faster than memory answers.
  class NextBlock {
   public:
    SKUD_FORCED NextBlock(const auto& a, Head head, I64 key, I64 keys)
        : k_(RowOf(a.k, a.k_strides, head.batch, head.first / a.group, key)),
          v_(RowOf(a.v, a.v_strides, head.batch, head.first / a.group, key)),
          k_stride_(a.k_strides[2]),
          v_stride_(a.v_strides[2]),
          keys_(Min<I64>(keys, kKeys)) {}

    SKUD_FORCED void Ask(I64 rows) {
      for (const I64 end = Min(done_ + rows, 2 * keys_); done_ < end; ++done_) {
        if (done_ < keys_) {
          AskFor<kDepth>(k_ + done_ * k_stride_);
        } else {
          AskFor<kWidth>(v_ + (done_ - keys_) * v_stride_);
        }
      }
    }

   private:
    template <int kFeatures>
    static SKUD_FORCED void AskFor(const T* row) {
      SKUD_UNROLLED
      for (I64 byte = 0; byte < kFeatures * kSize<T>; byte += kLineBytes) Prefetch(row, byte);
    }

    const T* k_;
    const T* v_;
    I64 k_stride_;
    I64 v_stride_;
    I64 keys_;
    I64 done_ = 0;
  };

  struct Memory {
    F32 keys[kKeyPitch][kStrip];
    F32 values[kKeys * kValuePitch + kStrip];
    F32 queries[kMostRows][kKeyPitch];
    F32 weights[kMostRows][kKeys];  // Biases, then scores, and then weights.
    F32 products[kMostRows][kStrip];
    Row so_far[kMostRows];
    Row of_block[kMostRows];
    const F32* query_rows[kMostRows];
    const F32* weight_rows[kMostRows];
    I64 phases[kMostRows];
  };

  static SKUD_APART void Begin(const auto& a, Head head, const Sight& sight, Memory& memory) {
    for (I64 h = 0, r = 0; h < a.group; ++h) {
      CopyFeatures<kDepth>(RowOf(a.q, a.q_strides, head.batch, head.first + h, 0), a.q_strides,
                           a.queries, 0, memory.queries[r]);
      for (I64 query = 0; query < a.queries; ++query, ++r) {
        for (int d = 0; d < kKeyPitch; d += kFloats)
          Store(memory.queries[r] + d, Load<Floats>(memory.queries[r] + d) * a.scale);
        memory.query_rows[r] = memory.queries[r];
        memory.weight_rows[r] = memory.weights[r];
        memory.phases[r] = PhaseOf<Mask, kKeys>(a, sight, head.batch, head.first + h, query);
      }
    }
  }

  static SKUD_APART void Attend(const auto& a, Head head, const Sight& sight, I64 block,
                                Memory& memory, Row* rows) {
    const auto attend = [&](I64 first, I64 count, I64 phase) SKUD_LAMBDA {
      const I64 key = StartOf<kKeys>(block, phase);
      I64 keys = 0;
      for (I64 r = first; r < first + count; ++r) {
        const I64 query = a.queries == 1 ? 0 : r % a.queries;
        const I64 end = Min(sight.EndFor(query), StartOf<kKeys>(block + 1, phase));
        keys =
            Max(keys, ReadBiases(a, head.batch, head.first + (a.queries == 1 ? r : r / a.queries),
                                 query, key, end - key, memory.weights[r]));
        rows[r].total = 0;
      }
      if (keys == 0) return;
      const T* const values = RowOf(a.v, a.v_strides, head.batch, head.first / a.group, key);
      // After a head's last keys come the next head's first, which are likely to be as many.
      const I64 end = StartOf<kKeys>(block + 1, phase);
      const I64 more = key + keys == end ? sight.EndFor(a.queries - 1) - end : 0;
      const Head later{head.batch, head.first + a.group};
      NextBlock next = more > 0 ? NextBlock(a, head, end, more)
                                : NextBlock(a, later, 0, later.first < a.heads ? key + keys : 0);
      Score(a, RowOf(a.k, a.k_strides, head.batch, head.first / a.group, key), keys, first, count,
            memory, next);
      for (I64 r = first; r < first + count; ++r) {
        next.Ask(12);
        Weigh(memory.weights[r], keys, rows[r]);
      }
      AddValues(a, values, keys, first, count, memory, rows, next);
      next.Ask(2 * kKeys);
    };
    ForEachRun(a.group * a.queries, [&](I64 r) SKUD_LAMBDA { return memory.phases[r]; }, attend);
  }

  // Of so many keys from `key` on. Gives how many there are up to the last that is seen.
  static SKUD_FORCED I64 ReadBiases(const auto& a, I64 batch, I64 head, I64 query, I64 key,
                                    I64 keys, F32* biases) {
    Ints<Floats> ends{};
    for (I32 j = 0; j < kKeys; j += kFloats) {
      Floats bias =
          Iota<Ints<Floats>>() < static_cast<I32>(Max<I64>(keys - j, 0)) ? Floats{} : kUnseen;
      if constexpr (!kIsSame<Mask, void>) {
        if (j < keys)
          bias = BiasOf(
              RowOf(a.mask, a.mask_strides, batch, head, query) + (key + j) * a.mask_strides[3],
              a.mask_strides[3], Min<I64>(keys - j, kFloats));
      }
      ends = bias != kUnseen ? Iota<Ints<Floats>>() + (j + 1) : ends;
      Store(biases + j, bias);
    }
    return Across(ends, [](auto x, auto y) SKUD_LAMBDA { return Higher(x, y); })[0];
  }

  static SKUD_FORCED void Score(const auto& a, const T* k, I64 keys, I64 first, I64 count,
                                Memory& memory, NextBlock& next) {
    const I64 stride = a.k_strides[2];
    for (I64 j = 0; j < keys; j += kStrip) {
      const I64 some = Min<I64>(keys - j, kStrip);
      for (int d = 0; d < kDepth; d += kFloats) {
        next.Ask(CeilDiv(24 * kFloats, kDepth));
        Packer<T, false>::template Panels<kStrip>(k + j * stride + d * a.k_strides[3],
                                                  a.k_strides[3], stride, Min(kDepth - d, kFloats),
                                                  some, memory.keys[d], 0);
      }
      next.Ask(12);
      MultiplyRows<ScoreTile>(memory.query_rows + first, count, memory.keys[0], kDepth,
                              memory.products[0]);
      for (I64 r = 0; r < count; ++r) {
        SKUD_UNROLLED
        for (int i = 0; i < kStrip; i += kFloats) {
          F32* const place = memory.weights[first + r] + j + i;
          Store(place, Biased(Load<Floats>(memory.products[r] + i), Load<Floats>(place)));
        }
      }
    }
  }

  static SKUD_FORCED void Weigh(F32* scores, I64 keys, Row& row) {
    Floats largest = Splat<Floats>(kUnseen);
    for (I64 j = 0; j < keys; j += kFloats) largest = Higher(Load<Floats>(scores + j), largest);
    largest = Across(largest, [](Floats x, Floats y) SKUD_LAMBDA { return Higher(x, y); });
    for (I64 j = 0; j < keys; j += kFloats)
      Store(scores + j, WeightOf(Load<Floats>(scores + j) - BaseOf(largest)));
    F32 total = 0;
    for (I64 j = 0; j < keys; ++j) total += scores[j];
    row.largest = largest[0];
    row.total = total;
  }

  static SKUD_FORCED void AddValues(const auto& a, const T* v, I64 keys, I64 first, I64 count,
                                    Memory& memory, Row* rows, NextBlock& next) {
    const bool is_in_place =
        kIsSame<T, F32> && kWidth % kStrip == 0 && a.v_strides[2] == kWidth && a.v_strides[3] == 1;
    if (!is_in_place) CopyFeatures<kWidth>(v, a.v_strides, keys, 0, memory.values);
    const F32* const values = is_in_place ? reinterpret_cast<const F32*>(v) : memory.values;
    for (int e = 0; e < kWidth; e += kStrip) {
      next.Ask(16);
      MultiplyRows<ValueTile>(memory.weight_rows + first, count, values + e, keys,
                              memory.products[0]);
      for (I64 r = 0; r < count; ++r)
        __builtin_memcpy(rows[first + r].sums + e, memory.products[r], sizeof(memory.products[r]));
    }
  }

  static SKUD_APART void BlendRows(Row* so_far, const Row* of_block, I64 rows) {
    for (; rows > 0; --rows, ++so_far, ++of_block) {
      if (of_block->total == 0) continue;
      const Blend blend(Splat<Floats>(so_far->largest), Splat<Floats>(of_block->largest));
      so_far->largest = blend.largest[0];
      so_far->total = blend(Splat<Floats>(so_far->total), Splat<Floats>(of_block->total))[0];
      for (int e = 0; e < kValuePitch; e += kFloats)
        Store(so_far->sums + e,
              blend(Load<Floats>(so_far->sums + e), Load<Floats>(of_block->sums + e)));
    }
  }
};

}  // namespace skud::simd
