#pragma once

#include "kernels/common/portable/edge.cuh"
#include "kernels/map/cuda/reader.cuh"
#include "kernels/map/walk.cuh"

// The map family. The output is cut into chunks of kLanes elements that start on a vector boundary,
// so each is written by one aligned store wherever its elements come from. A reader loads
// most chunks with wide accesses too. One that straddles a seam, such as a row's end or a pad's
// edge, is gathered lane by lane.

namespace skud::device {

template <typename T, typename Index, int kRank>
struct MapOutput {
  T* data;
  const Array<Index, kRank>& strides;
  const Array<Divisor<Index>, kRank>& extents;
  const Divisor<Index>& chunks_per_row;  // For Walk::kRows.
  Index chunks;
  Index rows;
};

// kSeamless promises that the reader's Fetch always succeeds, which leaves the lane path out.
template <Walk kWalk, int kLanes, bool kSeamless, typename T, typename Index, int kRank,
          Reader<T, Index, kRank> R>
class Mapper {
  using Vector = Vec<T, kLanes>;
  static constexpr int kInner = kRank - 1;

 public:
  SKUD_INLINE Mapper(const MapOutput<T, Index, kRank>& out, const R& reader)
      : out_(out), reader_(reader), width_(out.extents[kInner][0]) {}

  // A block maps kUnroll chunks a thread, and each thread issues all its loads before it uses one.
  // A thread past the end loads the last chunk again, which is cheaper than a branch round each
  // load.
  template <int kUnroll, int kThreads>
  SKUD_INLINE void MapChunks(I32* seams) const {
    const Index start = static_cast<Index>(blockIdx.x) * (kThreads * kUnroll);
    const auto own = [&](int u) { return static_cast<int>(threadIdx.x) + u * kThreads; };
    const auto exists = [&](int u) { return start + own(u) < out_.chunks; };
    const auto locate = [&](int u) { return Locate(Min(start + own(u), out_.chunks - 1)); };
    if constexpr (kLanes == 1 || kWalk == Walk::kShortRows || !Fetcher<R, T, Index, kLanes>) {
      if (!exists(0)) return;
      Array<Place, kUnroll> places;
      Array<Array<T, kLanes>, kUnroll> lanes;
      SKUD_UNROLL
      for (int u = 0; u < kUnroll; ++u) {
        places[u] = locate(u);
        lanes[u] = Gather(places[u]);
      }
      SKUD_UNROLL
      for (int u = 0; u < kUnroll; ++u) {
        if (exists(u)) Scatter(places[u], lanes[u]);
      }
    } else {
      Array<typename R::template Batch<kLanes>, kUnroll> batches;
      Array<Index, kUnroll> targets;
      Array<bool, kUnroll> fetched;
      SKUD_UNROLL
      for (int u = 0; u < kUnroll; ++u) {
        const Place place = locate(u);
        targets[u] = place.target;
        fetched[u] = reader_.template Fetch<kSeamless>(place.row, place.column, IsWithinRow(place),
                                                       batches[u]);
      }
      if constexpr (!kSeamless)
        ListSeams<kUnroll>(seams, [&](int u) { return exists(u) && !fetched[u] ? own(u) : -1; });
      SKUD_UNROLL
      for (int u = 0; u < kUnroll; ++u)
        reader_.Finish(batches[u]).Store(out_.data + targets[u], exists(u) && fetched[u]);
      if constexpr (!kSeamless) {
        SKUD_NO_UNROLL
        for (int i = own(0); i < seams[0]; i += kThreads) {
          const Place place = Locate(start + seams[1 + i]);
          Scatter(place, Gather(place));
        }
      }
    }
  }

 private:
  // A chunk's first lane. With Walk::kRows its column may be negative.
  struct Place {
    typename R::Row row;
    Index row_index;
    Index column;
    Index target;
  };

  // One seam costs a warp as much as 32 do. So the block lists its seams in shared memory, after
  // their count, and then as few warps as can take them.
  template <int kUnroll>
  static SKUD_INLINE void ListSeams(I32* seams, auto seam_at) {
    if (threadIdx.x == 0) seams[0] = 0;
    __syncthreads();
    int count = 0;
    SKUD_UNROLL
    for (int u = 0; u < kUnroll; ++u) count += seam_at(u) >= 0 ? 1 : 0;
    if (count > 0) {
      int last = atomicAdd(seams, count);
      SKUD_UNROLL
      for (int u = 0; u < kUnroll; ++u) {
        if (seam_at(u) >= 0) seams[++last] = seam_at(u);
      }
    }
    __syncthreads();
  }

  SKUD_INLINE typename R::Row RowAt(Index row_index) const {
    return reader_.RowAt(Unravel<kInner>(row_index, out_.extents));
  }

  SKUD_INLINE Place Locate(Index chunk) const {
    const Divisor<Index>& per_row =
        kWalk == Walk::kRows ? out_.chunks_per_row : out_.extents[kInner];
    const Index flat = kWalk == Walk::kRows ? chunk : chunk * kLanes;
    const Index row_index = kRank == 1 ? 0 : Divide(flat, per_row);
    Index column = flat - row_index * per_row[0];
    Index target = flat;
    if constexpr (kWalk != Walk::kFlat && kWalk != Walk::kShortRows) {
      const Index start = Dot<kInner>(Unravel<kInner>(row_index, out_.extents), out_.strides);
      if (kWalk == Walk::kRows) column = column * kLanes - Misalignment<kLanes>(out_.data + start);
      target = start + (kWalk == Walk::kScatter ? column * out_.strides[kInner] : column);
    }
    return {RowAt(row_index), row_index, column, target};
  }

  SKUD_INLINE bool IsWithinRow(const Place& place) const {
    if (kWalk == Walk::kEven || kWalk == Walk::kScatter) return true;
    return (kWalk != Walk::kRows || place.column >= 0) && place.column + kLanes <= width_;
  }

  // Whether a lane is an element of the output.
  SKUD_INLINE bool Exists(const Place& place, int lane) const {
    if (kWalk == Walk::kEven || kWalk == Walk::kScatter) return true;
    const Index column = place.column + lane;
    if (kWalk == Walk::kRows) return IsWithin(column, width_);
    return place.target + lane < out_.rows * width_;
  }

  // A lane that does not exist reads an element that does.
  SKUD_INLINE Array<T, kLanes> Gather(const Place& place) const {
    const Index last_row = out_.rows - 1;
    const auto next = RowAt(Min(place.row_index + 1, last_row));
    Array<T, kLanes> lanes;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      const Index column = place.column + j;
      if constexpr (kWalk == Walk::kShortRows) {
        const Index rows = Divide(column, out_.extents[kInner]);
        lanes[j] = reader_.At(RowAt(Min(place.row_index + rows, last_row)), column - rows * width_);
      } else if constexpr (kWalk == Walk::kFlat && kRank > 1) {
        const bool runs_on = column >= width_;
        lanes[j] = reader_.At(runs_on ? next : place.row, runs_on ? column - width_ : column);
      } else if constexpr (kWalk == Walk::kFlat || kWalk == Walk::kRows) {
        lanes[j] = reader_.At(place.row, Min(Max<Index>(column, 0), width_ - 1));
      } else {
        lanes[j] = reader_.At(place.row, column);
      }
    }
    return lanes;
  }

  SKUD_INLINE void Scatter(const Place& place, const Array<T, kLanes>& lanes) const {
    if (Exists(place, 0) && Exists(place, kLanes - 1)) {
      Vector::Pack(lanes).Store(out_.data + place.target);
      return;
    }
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      if (Exists(place, j)) out_.data[place.target + j] = lanes[j];
    }
  }

  const MapOutput<T, Index, kRank>& out_;
  const R& reader_;
  Index width_;
};

// Unless it is kSeamless, `seams` has room for a count and each of the block's chunks.
template <Walk kWalk, int kLanes, bool kSeamless, int kUnroll, int kThreads, typename T,
          typename Index, int kRank, Reader<T, Index, kRank> R>
SKUD_INLINE void Map(const MapOutput<T, Index, kRank>& out, const R& reader, I32* seams = nullptr) {
  const Mapper<kWalk, kLanes, kSeamless, T, Index, kRank, R> mapper(out, reader);
  mapper.template MapChunks<kUnroll, kThreads>(seams);
}

}  // namespace skud::device
