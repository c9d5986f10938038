#pragma once

#include "kernels/common/cuda/team.cuh"
#include "kernels/common/cuda/vector.cuh"
#include "kernels/common/portable/half.cuh"

// The instructions of tensor cores and of asynchronous copies, from sm80 on. They have no twins in
// plain C++, since each is the work of a whole warp. The tests emulate them.

namespace skud::device {

// What one access moves.
using Piece = Vec<U32, 4>;

// A lane's registers of a matrix that its warp holds. With g = lane / 4 and t = lane % 4, the
// 16 x 8 x 16 multiply has, in each register or its two halves:
//
//   left   rows g, g + 8, g, g + 8, at terms 2t and 2t + 1 of the first 8, first 8, last 8, last 8
//   right  column g, at terms 2t and 2t + 1 of the first 8 and of the last 8
//   sums   rows g, g, g + 8, g + 8, at columns 2t, 2t + 1, 2t, 2t + 1
template <typename T, int kRegisters>
struct Fragment : Array<Choose<kIsSame<T, F32>, F32, U32>, kRegisters> {};

// An mbarrier.
struct Barrier {
  U64 state;
};

#if SKUD_SM > 0

SKUD_INLINE U32 SharedAddress(const void* pointer) {
  return static_cast<U32>(__cvta_generic_to_shared(pointer));
}

// sums += left x right. Products are exact, and sums are cut toward zero.
template <typename T>
SKUD_INLINE void Mma(const Fragment<T, 4>& left, const Fragment<T, 2>& right,
                     Fragment<F32, 4>& sums) {
#define SKUD_MMA(types)                                                                 \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                           \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])             \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), \
                 "r"(right[1]))
  if constexpr (kIsSame<T, F16>) {
    SKUD_MMA("f16.f16");
  } else {
    SKUD_MMA("bf16.bf16");
  }
#undef SKUD_MMA
}

// Four matrices of 8 x 8. Lane 8j + i gives row i of matrix j, and register j is then a fragment of
// that matrix or of its transpose.
template <bool kTransposes>
SKUD_INLINE Array<U32, 4> LoadMatrices(const Piece* row) {
  Array<U32, 4> words;
#define SKUD_LOAD(form)                                                    \
  SKUD_ORDERED_PTX("ldmatrix.sync.aligned.m8n8.x4" form                    \
                   ".shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(words[0]), \
                   "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(SharedAddress(row)))
  if constexpr (kTransposes) {
    SKUD_LOAD(".trans");
  } else {
    SKUD_LOAD("");
  }
#undef SKUD_LOAD
  return words;
}

// Begins a copy to shared memory. If it is not `wanted`, it reads nothing and writes zeros.
SKUD_INLINE void CopyAsync(Piece* to, const void* from, bool wanted) {
  SKUD_ORDERED_PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(SharedAddress(to)),
                   "l"(from), "r"(wanted ? 16 : 0));
}

// This thread's copies since the last call become a group.
SKUD_INLINE void CommitCopies() { SKUD_ORDERED_PTX("cp.async.commit_group;" : :); }

// Until at most so many of its newest groups are under way.
template <int kGroups>
SKUD_INLINE void AwaitCopies() {
  SKUD_ORDERED_PTX("cp.async.wait_group %0;" : : "n"(kGroups));
}

// Each phase ends after so many arrivals.
SKUD_INLINE void SetUp(Barrier* barrier, U32 arrivals) {
  SKUD_ORDERED_PTX("mbarrier.init.shared.b64 [%0], %1;" : : "r"(SharedAddress(barrier)),
                   "r"(arrivals));
}

SKUD_INLINE void Arrive(Barrier* barrier) {
  SKUD_ORDERED_PTX(
      "{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" : : "r"(SharedAddress(barrier)));
}

// The arrival is made when all this thread's copies are done.
SKUD_INLINE void ArriveAfterCopies(Barrier* barrier) {
  SKUD_ORDERED_PTX(
      "cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" : : "r"(SharedAddress(barrier)));
}

// Whether the phase of that parity, which is the current one or the one before, has ended.
SKUD_INLINE bool HasEnded(Barrier* barrier, U32 parity) {
  U32 has_ended = 0;
#if SKUD_SM >= 90
#define SKUD_WAIT "try_wait"
#else
#define SKUD_WAIT "test_wait"
#endif
  SKUD_ORDERED_PTX("{.reg .pred p; mbarrier." SKUD_WAIT
                   ".parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(has_ended) : "r"(
                       SharedAddress(barrier)),
                   "r"(parity));
#undef SKUD_WAIT
  return has_ended != 0;
}

SKUD_INLINE void PrefetchToL1(const void* from) {
  SKUD_ORDERED_PTX("prefetch.global.L1 [%0];" : : "l"(from));
}

// The compiler then works it out once, before any loop, and does not merge it with what is added.
template <typename T>
SKUD_INLINE T* Hoisted(T* pointer) {
  SKUD_PTX("" : "+l"(pointer));
  return pointer;
}

SKUD_INLINE int Hoisted(int number) {
  SKUD_PTX("" : "+r"(number));
  return number;
}

// For two elements at once.
template <typename T>
SKUD_INLINE U32 AddPairs(U32 a, U32 b) {
  U32 sum = 0;
  if constexpr (kIsSame<T, F16>) {
    SKUD_PTX("add.rn.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
  } else {
    SKUD_PTX("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(0x3F803F80), "r"(b));
  }
  return sum;
}

// The compiler would make two instructions of it.
template <U32 kKept, U32 kSet>
SKUD_INLINE U32 MaskAndSet(U32 word) {
  SKUD_PTX("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(word) : "n"(kKept), "n"(kSet));
  return word;
}

#else

template <typename T>
void Mma(const Fragment<T, 4>& left, const Fragment<T, 2>& right, Fragment<F32, 4>& sums) {
  EmulatedLane lane{{left[0], left[1], left[2], left[3], right[0], right[1]},
                    {sums[0], sums[1], sums[2], sums[3]}};
  skud_emulated_warp(kIsSame<T, F16> ? kEmulatedMmaF16 : kEmulatedMmaBf16, &lane);
  sums = {{{lane.sums[0], lane.sums[1], lane.sums[2], lane.sums[3]}}};
}

template <bool kTransposes>
Array<U32, 4> LoadMatrices(const Piece* row) {
  __syncwarp();
  const Piece piece = *row;
  EmulatedLane lane{{piece.words[0], piece.words[1], piece.words[2], piece.words[3]}, {}};
  skud_emulated_warp(kTransposes ? kEmulatedLoadTransposed : kEmulatedLoadMatrices, &lane);
  return {{lane.words[0], lane.words[1], lane.words[2], lane.words[3]}};
}

inline void CopyAsync(Piece* to, const void* from, bool wanted) {
  const Piece piece = wanted ? *static_cast<const Piece*>(from) : Piece{};
  *to = {{{~0U, ~0U, ~0U, ~0U}}};  // It is NaN until the copy is awaited.
  skud_emulated_copy(to, &piece);
}

inline void CommitCopies() { skud_emulated_commit_copies(); }

template <int kGroups>
void AwaitCopies() {
  skud_emulated_await_copies(kGroups);
}

inline void SetUp(Barrier* barrier, U32 arrivals) {
  skud_emulated_set_up(&barrier->state, arrivals);
}
inline void Arrive(Barrier* barrier) { skud_emulated_arrive(&barrier->state, false); }
inline void ArriveAfterCopies(Barrier* barrier) { skud_emulated_arrive(&barrier->state, true); }
inline bool HasEnded(Barrier* barrier, U32 parity) {
  return skud_emulated_has_ended(&barrier->state, parity);
}

inline void PrefetchToL1(const void* from) {
  static_cast<void>(*static_cast<const volatile char*>(from));
}

auto Hoisted(auto value) { return value; }

template <typename T>
U32 AddPairs(U32 a, U32 b) {
  const auto half = [&](int shift) {
    return Narrow<T>(Widen(T{static_cast<U16>(a >> shift)}) +
                     Widen(T{static_cast<U16>(b >> shift)}))
        .bits;
  };
  return ptx::Pair(half(0), half(16));
}

template <U32 kKept, U32 kSet>
U32 MaskAndSet(U32 word) {
  return (word & kKept) | kSet;
}

#endif

template <typename T>
SKUD_INLINE U32 PairOf(F32 low, F32 high) {
  return ptx::Pair(Narrow<T>(low).bits, Narrow<T>(high).bits);
}

}  // namespace skud::device
