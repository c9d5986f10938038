#pragma once

#include "kernels/attention/cpu/blocks.simd.h"

namespace skud::simd {

// Attention whose time goes on reading the keys and values, which it does once. The rows are all
// the queries that share a key head, and vectors lie along the features and the keys.
//
// A unit is one of a key head's `chunks`, each of `chunk_keys`. If there are several, it leaves its
// rows in `partials`, and a second launch, which `merges`, joins them in order.
template <typename T, typename Mask, int kDepth, int kWidth>
class FewQueries {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    Memory& memory = *static_cast<Memory*>(scratch);
    const I64 rows = a.group * a.queries;
    Row* const partials = reinterpret_cast<Row*>(a.partials);
    for (I64 unit = begin; unit < end; ++unit) {
      const I64 owner = a.merges != 0 ? unit : unit / a.chunks;
      const Head head{owner * a.group / a.heads, owner * a.group % a.heads};
      if (a.merges != 0) {
        Merge(partials + unit * a.chunks * rows, a.chunks, rows, memory.rows);
      } else {
        Attend(a, head, unit % a.chunks * a.chunk_keys, memory,
               a.chunks > 1 ? partials + unit * rows : memory.rows);
        if (a.chunks > 1) continue;
      }
      for (I64 r = 0; r < rows; ++r)
        StoreMean<kWidth>(
            memory.rows[r].sums, memory.rows[r].total[0],
            RowOf(a.out, a.out_strides, head.batch, head.first + r / a.queries, r % a.queries));
    }
  }

 private:
  static constexpr int kKeys = 32;
  static constexpr int kMostRows = 32;
  static constexpr int kKeyPitch = PaddedFeatures(kDepth);
  static constexpr int kValuePitch = PaddedFeatures(kWidth);

  // The query heads of one key head.
  struct Head {
    I64 batch;
    I64 first;
  };

  struct Row {
    Floats largest;  // In every lane.
    Floats total;
    F32 sums[kValuePitch];
  };

  struct Memory {
    F32 keys[kKeys * kKeyPitch];
    F32 values[kKeys * kValuePitch];
    F32 queries[kMostRows][kKeyPitch];
    Row rows[kMostRows];
  };

  static SKUD_FORCED void Clear(Row& row) {
    row.largest = Splat<Floats>(kUnseen);
    row.total = Floats{};
    for (int e = 0; e < kValuePitch; e += kFloats) Store(row.sums + e, Floats{});
  }

  static SKUD_APART void Attend(const auto& a, Head head, I64 first, Memory& memory, Row* rows) {
    const Sight sight(a, head.batch);
    const I64 end = Min(first + a.chunk_keys, sight.EndFor(a.queries - 1));
    for (I64 r = 0; r < a.group * a.queries; ++r) Clear(rows[r]);
    if (first >= end) return;
    for (I64 h = 0; h < a.group; ++h)
      CopyFeatures<kDepth>(RowOf(a.q, a.q_strides, head.batch, head.first + h, 0), a.q_strides,
                           a.queries, 0, memory.queries[h * a.queries]);
    for (I64 i = 0; i < a.group * a.queries * kKeyPitch; i += kFloats)
      Store(memory.queries[0] + i, Load<Floats>(memory.queries[0] + i) * a.scale);

    for (I64 key = first; key < end; key += kKeys) {
      const I64 keys = Min<I64>(end - key, kKeys);
      bool is_copied = false;
      for (I64 h = 0, r = 0; h < a.group; ++h) {
        for (I64 query = 0; query < a.queries; ++query, ++r) {
          const I64 seen = Min(sight.EndFor(query) - key, keys);
          Floats biases[kKeys / kFloats];
          if (!ReadBiases(a, head.batch, head.first + h, query, key, seen, biases)) continue;
          if (!is_copied) {
            CopyFeatures<kDepth>(RowOf(a.k, a.k_strides, head.batch, head.first / a.group, key),
                                 a.k_strides, keys, kKeys, memory.keys);
            CopyFeatures<kWidth>(RowOf(a.v, a.v_strides, head.batch, head.first / a.group, key),
                                 a.v_strides, keys, kKeys, memory.values);
            for (I64 i = keys * kKeyPitch; i < CeilDiv(keys, kFloats) * kFloats * kKeyPitch;
                 i += kFloats)
              Store(memory.keys + i, Floats{});
            is_copied = true;
          }
          AddBlock(memory, memory.queries[r], biases, seen, rows[r]);
        }
      }
    }
  }

  // Gives whether any of so many keys is seen.
  static SKUD_FORCED bool ReadBiases(const auto& a, I64 batch, I64 head, I64 query, I64 key,
                                     I64 keys, Floats* biases) {
    Ints<Floats> is_seen{};
    for (I64 j = 0; j < keys; j += kFloats, ++biases) {
      if constexpr (kIsSame<Mask, void>) {
        *biases = Iota<Ints<Floats>>() < static_cast<I32>(keys - j) ? Floats{} : kUnseen;
      } else {
        *biases = BiasOf(
            RowOf(a.mask, a.mask_strides, batch, head, query) + (key + j) * a.mask_strides[3],
            a.mask_strides[3], Min<I64>(keys - j, kFloats));
      }
      is_seen |= *biases != kUnseen;
    }
    return Any(is_seen);
  }

  // Lane i is the sum of vector i's lanes.
  template <int kCount>
  static SKUD_FORCED Floats SumsOfEach(Floats (&vectors)[kCount]) {
    if constexpr (kCount == 1) {
      return vectors[0];
    } else {
      Floats halved[kCount / 2];
      SKUD_UNROLLED
      for (int i = 0; i < kCount / 2; ++i)
        halved[i] = Shuffle<Alternate<kFloats / kCount, 0>>(vectors[2 * i], vectors[2 * i + 1]) +
                    Shuffle<Alternate<kFloats / kCount, 1>>(vectors[2 * i], vectors[2 * i + 1]);
      return SumsOfEach(halved);
    }
  }

  // Units of kUnit lanes from the two vectors in turn: their even ones, or their odd ones.
  template <int kUnit, int kOdd>
  struct Alternate {
    static constexpr int At(int i, int lanes) {
      return i / kUnit % 2 * lanes + (i / kUnit / 2 * 2 + kOdd) * kUnit + i % kUnit;
    }
  };

  static SKUD_APART void AddBlock(const Memory& memory, const F32* query, const Floats* biases,
                                  I64 keys, Row& row) {
    Floats scores[kKeys / kFloats];
    Floats largest = row.largest;
    const I64 vectors = CeilDiv(keys, kFloats);
    for (I64 v = 0; v < vectors; ++v) {
      Floats dots[kFloats] = {};
      SKUD_ROLLED
      for (int d = 0; d < kKeyPitch; d += kFloats) {
        const Floats factor = Load<Floats>(query + d);
        SKUD_UNROLLED
        for (int j = 0; j < kFloats; ++j)
          dots[j] = MulAdd(factor, Load<Floats>(memory.keys + (v * kFloats + j) * kKeyPitch + d),
                           dots[j]);
      }
      scores[v] = Biased(SumsOfEach(dots), biases[v]);
      largest = Higher(scores[v], largest);
    }
    largest = Across(largest, [](Floats x, Floats y) SKUD_LAMBDA { return Higher(x, y); });
    Floats total{};
    for (I64 v = 0; v < vectors; ++v) total += scores[v] = WeightOf(scores[v] - BaseOf(largest));
    const Floats factor = Rebase(row, largest);
    row.total += SumAcross(total);

    const auto* const weights = reinterpret_cast<const F32*>(scores);
    const auto add = [&]<int kVectors>(int first, Sequence<kVectors> /*vectors*/) SKUD_LAMBDA {
      Floats sums[kVectors] = {};
      for (I64 j = 0; j < keys; ++j) {
        SKUD_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          sums[v] =
              MulAdd(Splat<Floats>(weights[j]),
                     Load<Floats>(memory.values + j * kValuePitch + first + v * kFloats), sums[v]);
      }
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        Store(row.sums + first + v * kFloats,
              MulAdd(Load<Floats>(row.sums + first + v * kFloats), factor, sums[v]));
    };
    constexpr int kRest = kValuePitch / kFloats % 8;
    SKUD_ROLLED
    for (int first = 0; first + 8 * kFloats <= kValuePitch; first += 8 * kFloats)
      add(first, Sequence<8>{});
    if constexpr (kRest > 0) add(kValuePitch - kRest * kFloats, Sequence<kRest>{});
  }

  // Gives the factor by which its sums must follow its total.
  static SKUD_FORCED Floats Rebase(Row& row, Floats largest) {
    const Floats factor = row.largest == largest ? 1 : WeightOf(row.largest - largest);
    row.largest = largest;
    row.total *= factor;
    return factor;
  }

  static SKUD_APART void Merge(const Row* partials, I64 chunks, I64 rows, Row* merged) {
    for (I64 r = 0; r < rows; ++r) {
      Row& row = merged[r];
      Clear(row);
      for (I64 c = 0; c < chunks; ++c)
        row.largest = Higher(partials[c * rows + r].largest, row.largest);
      for (I64 c = 0; c < chunks; ++c) {
        const Row& part = partials[c * rows + r];
        const Floats factor =
            part.largest == row.largest ? 1 : WeightOf(part.largest - row.largest);
        row.total = MulAdd(part.total, factor, row.total);
        for (int e = 0; e < kValuePitch; e += kFloats)
          Store(row.sums + e,
                MulAdd(Load<Floats>(part.sums + e), factor, Load<Floats>(row.sums + e)));
      }
    }
  }
};

}  // namespace skud::simd
