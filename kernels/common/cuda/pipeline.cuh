#pragma once

#include "kernels/common/cuda/tensor_ptx.cuh"

namespace skud::device {

// A ring of stages in shared memory, which copies fill some steps ahead of their use. For each of
// `count` steps, all threads call fill(step, stage) and later use(step, stage). When Run returns
// other warps may still be using the last stages.
template <int kStages, int kStagePieces, int kThreads>
struct Pipeline {
  // The block moves in step. `fill` may also make ordinary stores.
  static SKUD_INLINE void Run(Piece* stages, int count, auto fill, auto use) {
    int filled = 0;
    SKUD_NO_UNROLL
    for (int step = 1 - kStages; step < count; ++step) {
      if (step >= 0) {
        AwaitCopies<kStages - 2>();
        __syncthreads();
      }
      if (step + kStages - 1 < count) fill(step + kStages - 1, stages + filled * kStagePieces);
      CommitCopies();
      filled = Next(filled);
      if (step >= 0) use(step, stages + filled * kStagePieces);
    }
  }

  // Each stage has a barrier for when it is full, and one for when it is free. So a warp waits only
  // for what it needs, and may be a step ahead of the others. `fill` may only copy asynchronously.
  static SKUD_INLINE void Run(Piece* stages, Barrier* barriers, int count, auto fill, auto use) {
    Barrier* const full = barriers;
    Barrier* const free = barriers + kStages;
    SKUD_UNROLL
    for (int stage = 0; threadIdx.x == 0 && stage < kStages; ++stage) {
      SetUp(full + stage, kThreads);
      SetUp(free + stage, kThreads / kWarp);
    }
    __syncthreads();
    int filled = 0;
    U32 lap = 0;  // The parity of the times that the ring has been filled.
    SKUD_NO_UNROLL
    for (int step = 1 - kStages; step < count; ++step) {
      const int used = Next(filled);
      if (step >= 0) {
        Await(full + used, used == 0 ? lap : lap ^ 1);
        use(step, stages + used * kStagePieces);
        __syncwarp();
        if (Lane() == 0) Arrive(free + used);
      }
      if (step + kStages - 1 < count) {
        if (step > 0) Await(free + filled, lap ^ 1);
        fill(step + kStages - 1, stages + filled * kStagePieces);
        ArriveAfterCopies(full + filled);
      }
      filled = used;
      lap ^= used == 0 ? 1 : 0;
    }
  }

 private:
  static SKUD_INLINE int Next(int stage) { return stage == kStages - 1 ? 0 : stage + 1; }

  static SKUD_INLINE void Await(Barrier* barrier, U32 parity) {
    while (!HasEnded(barrier, parity)) {
    }
  }
};

// Runs the kind of pipeline that a kernel has declared.
template <typename Core>
SKUD_INLINE void RunPipeline(Piece* stages, auto barriers, int count, auto fill, auto use) {
  if constexpr (kIsSame<decltype(barriers), Barrier*>) {
    Core::Stages::Run(stages, barriers, count, fill, use);
  } else {
    Core::Stages::Run(stages, count, fill, use);
  }
}

}  // namespace skud::device
