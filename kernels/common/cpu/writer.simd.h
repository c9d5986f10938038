#pragma once

#include "kernels/common/cpu/memory.simd.h"

namespace skud::simd {

// Says where a kernel should write each run of its output. Streaming stores are only fast on whole
// cache lines, so where it streams, short runs and the ends of long ones are gathered in a buffer
// until their lines are whole. Everything has been written once it is destroyed.
class Writer {
 public:
  // A run that is shorter than this is never cut.
  static constexpr I64 kLongBytes = 1024;

  // The start of a run. If it is to be streamed, it is whole lines.
  template <typename T>
  struct Piece {
    T* place;
    I64 count;
    bool streams;

    // Writes kVectors of kCount elements from `first` on. The one at i is make(i).
    template <int kCount, int kVectors, typename Make>
    SKUD_FORCED void Put(I64 first, Make make) const {
      Stored<T, kCount> made[kVectors];
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v) made[v] = make(first + v * kCount);
      if (streams) {
        SKUD_UNROLLED
        for (int v = 0; v < kVectors; ++v) Stream(place + first + v * kCount, made[v]);
      } else {
        SKUD_UNROLLED
        for (int v = 0; v < kVectors; ++v) Store(place + first + v * kCount, made[v]);
      }
    }
  };

  Writer() = default;
  explicit Writer(bool streams) : streams_(streams) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  SKUD_FORCED ~Writer() {
    if (!streams_) return;
    if (high_ > 0) Drain();
    FinishStreaming();
  }

  void set_streams(bool streams) { streams_ = streams; }

  // The caller must fill the piece before it asks for another.
  template <typename T>
  SKUD_FORCED Piece<T> Next(T* to, I64 count) {
    if (!streams_) return {to, count, false};
    const I64 offset = BitCast<I64>(to) & (kLineBytes - 1);
    const I64 bytes = count * kSize<T>;
    if (offset == 0 && (bytes >= kLongBytes || (high_ == 0 && bytes % kLineBytes == 0))) {
      if (high_ > 0) Drain();
      return {to, (bytes & -kLineBytes) / kSize<T>, true};
    }
    if (bytes >= kLongBytes) count = (kLineBytes - offset) / kSize<T>;
    return {Stage(to, count), count, false};
  }

  // Where to write a short run, with ordinary stores.
  template <typename T>
  SKUD_FORCED T* Stage(T* to, I64 count) {
    if (!streams_) return to;
    const auto address = BitCast<I64>(to);
    if (address != line_ + high_ || high_ == 0 || high_ - low_ >= kLagBytes + kLineBytes)
      MakeRoom(address);
    T* const place = reinterpret_cast<T*>(buffer_ + high_);
    high_ += count * kSize<T>;
    return place;
  }

  // Calls fill(piece, done) until `count` elements from `to` on are written.
  template <typename T, typename Fill>
  SKUD_FORCED void Write(T* to, I64 count, Fill fill) {
    I64 done = 0;
    do {
      const Piece<T> piece = Next(to + done, count - done);
      fill(piece, done);
      done += piece.count;
    } while (done < count);
  }

 private:
  using Bytes = Vec<U8>;
  // Lines are sent a few at a time, so that sending overlaps with other work. The newest wait,
  // since reading what was stored in pieces a moment ago stalls the CPU.
  static constexpr I64 kLagBytes = 512;
  static constexpr I64 kFullBytes = 4096;

  // Bytes [low, high) of the buffer, through the cache.
  SKUD_FORCED void Spill(I64 low, I64 high) const {
    SKUD_ROLLED
    for (; low < high; low += kBytes) {
      StorePart(BitCast<U8*>(line_ + low), Load<Bytes>(buffer_ + low),
                Min<I64>(high - low, kBytes));
    }
  }

  // `stop` is a line's start, after `low_`.
  SKUD_FORCED void SendUpTo(I64 stop) {
    const I64 line = line_;
    I64 at = (low_ + kLineBytes - 1) & -kLineBytes;
    if (__builtin_expect(at != low_, 0)) Spill(low_, at);
    SKUD_ROLLED
    for (; at < stop; at += kBytes) Stream(BitCast<U8*>(line + at), Load<Bytes>(buffer_ + at));
    low_ = stop;
  }

  // For a run at `address`.
  SKUD_APART void MakeRoom(I64 address) {
    if (address != line_ + high_ || high_ == 0) {
      if (high_ > 0) Drain();
      line_ = address & -kLineBytes;
      low_ = high_ = address - line_;
    } else if (high_ >= kFullBytes) {
      Rewind();
    } else {
      SendUpTo((high_ - kLagBytes) & -kLineBytes);
    }
  }

  // Sends all the whole lines, and moves what is left to the front.
  SKUD_APART void Rewind() {
    const I64 whole = high_ & -kLineBytes;
    if (whole <= low_) return;
    SendUpTo(whole);
    __builtin_memcpy(buffer_, buffer_ + whole, kLineBytes);
    line_ += whole;
    low_ = 0;
    high_ -= whole;
  }

  SKUD_APART void Drain() {
    Rewind();
    Spill(low_, high_);
    low_ = high_ = 0;
  }

  bool streams_ = false;
  I64 line_ = 0;  // The address that the buffer's first byte stands for.
  I64 low_ = 0;   // Bytes [low_, high_) are waiting.
  I64 high_ = 0;
  alignas(kLineBytes) U8 buffer_[kFullBytes + kLongBytes + 3 * kLineBytes];
};

}  // namespace skud::simd
