#pragma once

#include "kernels/simd/source/memory.h"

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
    const auto address = BitCast<I64>(to);
    const I64 offset = address & (kLineBytes - 1);
    I64 bytes = count * kSize<T>;
    if (offset == 0 && (bytes >= kLongBytes || (high_ == 0 && bytes % kLineBytes == 0))) {
      if (high_ > 0) Drain();
      return {to, (bytes & -kLineBytes) / kSize<T>, true};
    }
    if (address != line_ + high_ || high_ == 0) {
      if (high_ > 0) Drain();
      line_ = address - offset;
      low_ = high_ = offset;
    } else if (high_ >= kFlushBytes) {
      Flush();
    }
    if (bytes >= kLongBytes) bytes = kLineBytes - offset;
    T* const place = reinterpret_cast<T*>(buffer_ + high_);
    high_ += bytes;
    return {place, bytes / kSize<T>, false};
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
  static constexpr I64 kFlushBytes = 512;

  // Bytes [low, high) of the buffer, through the cache.
  SKUD_FORCED void Spill(I64 low, I64 high) const {
    SKUD_ROLLED
    for (; low < high; low += kBytes) {
      StorePart(BitCast<U8*>(line_ + low), Load<Bytes>(buffer_ + low),
                Min<I64>(high - low, kBytes));
    }
  }

  // Writes all but the last line, if that is not whole yet.
  SKUD_APART void Flush() {
    const I64 whole = high_ & -kLineBytes;
    if (whole == 0) return;
    if (low_ > 0) Spill(low_, kLineBytes);
    for (I64 at = low_ > 0 ? kLineBytes : 0; at < whole; at += kBytes)
      Stream(BitCast<U8*>(line_ + at), Load<Bytes>(buffer_ + at));
    __builtin_memcpy(buffer_, buffer_ + whole, kLineBytes);
    line_ += whole;
    low_ = 0;
    high_ -= whole;
  }

  SKUD_APART void Drain() {
    Flush();
    Spill(low_, high_);
    low_ = high_ = 0;
  }

  bool streams_ = false;
  I64 line_ = 0;  // The address that the buffer's first byte stands for.
  I64 low_ = 0;   // Bytes [low_, high_) are waiting.
  I64 high_ = 0;
  alignas(kLineBytes) U8 buffer_[kFlushBytes + kLongBytes + 2 * kLineBytes];
};

}  // namespace skud::simd
