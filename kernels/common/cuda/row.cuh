#pragma once

#include "kernels/common/cuda/run.cuh"

// How a row is shared among a team of threads. A row is one or more segments. A segment's body is
// the aligned chunks of kLanes elements that it holds whole, and its ends are the few elements
// before and after them. A thread takes the body a batch of kDepth chunks at a time, and the ends
// as a batch of single elements. So no chunk is ever partial, and a batch has no branch.

namespace skud::device {

// kEven means that every segment is a whole number of aligned vectors, in every tensor.
template <int kLanesOf, int kDepthOf, int kTeamOf, int kThreadsOf, bool kEvenOf>
struct Teams {
  static constexpr int kLanes = kLanesOf;
  static constexpr int kDepth = kDepthOf;
  static constexpr int kTeam = kTeamOf;
  static constexpr int kThreads = kThreadsOf;
  static constexpr bool kEven = kEvenOf;
  static constexpr int kBatchChunks = kDepth * kTeam;

  static SKUD_INLINE int Member() { return static_cast<int>(threadIdx.x % kTeam); }
};

template <typename Index, int kInner>
struct RowShape {
  const Array<Divisor<Index>, kInner>& extents;  // The last is the most chunks that a body has.
  const Array<Index, kInner>& strides;           // Of the tensor whose alignment cuts the chunks.
  Index width;                                   // Of a segment.
  Index chunks;
  Index part_chunks;  // A whole number of batches.
  Index parts;
};

// Where a chunk lies.
template <typename Index>
struct Place {
  Index segment;  // From the row's start.
  Index column;
  Index exists;  // A bool would leave padding; see Become.
};

// Chunks that do not exist hold zeros.
template <typename T, int kLanes, int kDepth, typename Index>
struct Batch {
  Array<Place<Index>, kDepth> places;
  Array<Vec<T, kLanes>, kDepth> chunks;

  // An assignment would copy the padding too, which sends a batch to local memory.
  SKUD_INLINE void Become(const Batch& other) {
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      places[k] = other.places[k];
      chunks[k] = other.chunks[k];
    }
  }
};

// One thread's share of one part of a row. Of the threads that get any of it, one is member 0.
template <typename Policy, typename T, typename Index, int kInner>
class Share {
  static constexpr int kLanes = Policy::kLanes;
  static constexpr int kEndSlots = 2 * kLanes;

 public:
  // A thread that is not `real` gets nothing.
  SKUD_INLINE Share(const RowShape<Index, kInner>& shape, const T* row, Index part, bool real)
      : shape_(shape),
        row_(row),
        first_(part * shape.part_chunks + Policy::Member()),
        width_(real ? shape.width : 0),
        chunks_(real ? shape.chunks : 0) {}

  // Batches are named by their offset in the part, in chunks.
  SKUD_INLINE Index LastBatch() const { return shape_.part_chunks - Policy::kBatchChunks; }

  SKUD_INLINE auto Body(Index offset) const { return Load<kLanes>(BodyPlaces(offset)); }

  SKUD_INLINE auto BodyPlaces(Index offset) const {
    return Places<Policy::kDepth>([&](int k) -> Place<Index> {
      const Index chunk = first_ + offset + k * Policy::kTeam;
      if constexpr (kInner == 1) {
        return {0, HeadOf(0) + chunk * kLanes, chunk < (Policy::kEven ? chunks_ : ChunksOf(0))};
      } else {
        const auto at = Unravel<kInner>(Min(chunk, shape_.chunks - 1), shape_.extents);
        const Index segment = Dot<kInner - 1>(at, shape_.strides);
        const bool is_whole = Policy::kEven || at[kInner - 1] < ChunksOf(segment);
        return {segment, HeadOf(segment) + at[kInner - 1] * kLanes, (chunk < chunks_ && is_whole)};
      }
    });
  }

  // The ends of one segment, in order, dealt among kSharers threads.
  template <int kSharers>
  SKUD_INLINE auto EndPlaces(Index number, bool wanted) const {
    const Index segment =
        Dot<kInner - 1>(Unravel<kInner - 1>(number, shape_.extents), shape_.strides);
    return Places<Max(kEndSlots / kSharers, 1)>([&](int k) -> Place<Index> {
      const int slot = static_cast<int>(threadIdx.x % kSharers) + k * kSharers;
      const Index column = slot + (slot < HeadOf(segment) ? 0 : ChunksOf(segment) * kLanes);
      return {segment, column, wanted && column < width_};
    });
  }

  template <int kSharers>
  SKUD_INLINE auto Ends(Index number, bool wanted) const {
    return Load<1>(EndPlaces<kSharers>(number, wanted));
  }

  // Each whole, for a row of one segment.
  SKUD_INLINE auto Head() const {
    return Load<1>(Places<kLanes>([&](int k) -> Place<Index> { return {0, k, k < HeadOf(0)}; }));
  }

  SKUD_INLINE auto Tail() const {
    return Load<1>(Places<kLanes>([&](int k) -> Place<Index> {
      const Index column = HeadOf(0) + ChunksOf(0) * kLanes + k;
      return {0, column, column < width_};
    }));
  }

 private:
  SKUD_INLINE Index HeadOf(Index segment) const {
    if constexpr (Policy::kEven) return 0;
    return Min<Index>(-Misalignment<kLanes>(row_ + segment) & (kLanes - 1), width_);
  }

  SKUD_INLINE Index ChunksOf(Index segment) const {
    return static_cast<Index>(static_cast<U64>(width_ - HeadOf(segment)) / kLanes);
  }

  template <int kDepth>
  static SKUD_INLINE Array<Place<Index>, kDepth> Places(auto place_of) {
    Array<Place<Index>, kDepth> places;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) places[k] = place_of(k);
    return places;
  }

  template <int kWidth, int kDepth>
  SKUD_INLINE Batch<T, kWidth, kDepth, Index> Load(
      const Array<Place<Index>, kDepth>& places) const {
    Batch<T, kWidth, kDepth, Index> batch{places, {}};
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      const Place<Index> place = places[k];
      const Index step = kLanes > 1 ? 1 : shape_.strides[kInner - 1];
      if (place.exists)
        batch.chunks[k] = Vec<T, kWidth>::Load(row_ + place.segment + place.column * step);
    }
    return batch;
  }

  const RowShape<Index, kInner>& shape_;
  const T* row_;
  Index first_;
  Index width_;
  Index chunks_;
};

// Another tensor that runs along a row of one segment. Unless kEven, its chunks may lie anyhow.
template <typename T, typename Index, bool kEven>
struct Alongside {
  T* data;
  Index step;
  Index width;

  template <int kLanes>
  SKUD_INLINE Vec<T, kLanes> Read(const Place<Index>& place) const {
    using Shifted = Run<T, kLanes, 1, false>;
    if (!place.exists) return {};
    if constexpr (kLanes > 1 && kEven) return Vec<T, kLanes>::Load(data + place.column);
    if (kLanes > 1 && step == 1 && place.column + Shifted::kReach <= width) {
      Shifted run;
      run.Load(data + place.column, step);
      return run.Value();
    }
    return Vec<T, kLanes>::Generate([&](int j) { return data[(place.column + j) * step]; });
  }

  // It calls chunk_at(k) once for each place, in order.
  template <int kDepth>
  SKUD_INLINE void Write(const Array<Place<Index>, kDepth>& places, auto chunk_at) const {
    using Chunk = decltype(chunk_at(0));
    constexpr int kLanes = Chunk::kBytes / sizeof(T);
    constexpr bool kSurelyAligned = kEven && kLanes > 1;
    Array<Chunk, kDepth> chunks;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      chunks[k] = chunk_at(k);
      if (kSurelyAligned) chunks[k].Store(data + places[k].column, places[k].exists);
    }
    if (kSurelyAligned) return;
    // The chunks are all aligned, or none is.
    if (kLanes > 1 && step == 1 && Misalignment<kLanes>(data + places[0].column) == 0) {
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) chunks[k].Store(data + places[k].column, places[k].exists);
      return;
    }
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      if (!places[k].exists) continue;
      SKUD_UNROLL
      for (int j = 0; j < kLanes; ++j) data[(places[k].column + j) * step] = chunks[k][j];
    }
  }
};

}  // namespace skud::device
