#pragma once

#include <cstddef>
#include <cstdint>

// The part of cuBLASLt that skud calls, declared here so that it builds with no toolkit.
// tests/runtime/cuda_abi_test.cc holds these declarations against cublasLt.h.

namespace skud::lt {

using Handle = struct HandleData*;
using Description = struct DescriptionData*;
using Layout = struct LayoutData*;
using Preference = struct PreferenceData*;

struct Algo {
  uint64_t data[8];
};

struct Heuristic {
  Algo algo;
  size_t workspace_bytes;
  int state;
  float waves;
  int reserved[4];
};

inline constexpr int kF32 = 0, kF64 = 1, kF16 = 2, kBf16 = 14;
inline constexpr int kComputeF32 = 68, kComputeF64 = 70, kComputeTf32 = 77;
inline constexpr int kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBiasPointer = 8;
inline constexpr uint32_t kNoEpilogue = 1, kBias = 4, kBiasRelu = 6, kBiasGelu = 36;
inline constexpr int kBatchCount = 5, kBatchStride = 6;
inline constexpr int kMaxWorkspace = 1, kReductionMask = 3, kAlignmentA = 5,
                     kImplementationMask = 12;  // Then B, C and D.
inline constexpr int kNumericalFlags = 15, kLeastAlignmentA = 16;

// An algorithm's numbers. The last two have 16 bits, and the others 32.
inline constexpr int kId = 0, kTile = 1, kSplits = 2, kReduction = 3, kInnerShape = 7,
                     kClusterShape = 8;
inline constexpr uint32_t kReduceInComputeType = 2;

inline constexpr uint64_t kTensorOps = 0xFE, kAccumulateF16 = 1 << 8, kAccumulateI32 = 8 << 8;
inline constexpr uint64_t kInputF16 = 1 << 16, kInputBf16 = 2 << 16;

// X(name without "cublasLt", parameters...). Each returns 0 for success.
#define SKUD_CUBLAS_FUNCTIONS(X)                                                                   \
  X(Create, Handle*)                                                                               \
  X(Destroy, Handle)                                                                               \
  X(MatmulDescCreate, Description*, int, int)                                                      \
  X(MatmulDescDestroy, Description)                                                                \
  X(MatmulDescSetAttribute, Description, int, const void*, size_t)                                 \
  X(MatrixLayoutCreate, Layout*, int, uint64_t, uint64_t, int64_t)                                 \
  X(MatrixLayoutDestroy, Layout)                                                                   \
  X(MatrixLayoutSetAttribute, Layout, int, const void*, size_t)                                    \
  X(MatmulPreferenceCreate, Preference*)                                                           \
  X(MatmulPreferenceDestroy, Preference)                                                           \
  X(MatmulPreferenceSetAttribute, Preference, int, const void*, size_t)                            \
  X(MatmulAlgoGetHeuristic, Handle, Description, Layout, Layout, Layout, Layout, Preference, int,  \
    Heuristic*, int*)                                                                              \
  X(MatmulAlgoInit, Handle, int, int, int, int, int, int, int, Algo*)                              \
  X(MatmulAlgoCheck, Handle, Description, Layout, Layout, Layout, Layout, const Algo*, Heuristic*) \
  X(MatmulAlgoCapGetAttribute, const Algo*, int, void*, size_t, size_t*)                           \
  X(MatmulAlgoConfigGetAttribute, const Algo*, int, void*, size_t, size_t*)                        \
  X(MatmulAlgoConfigSetAttribute, Algo*, int, const void*, size_t)                                 \
  X(Matmul, Handle, Description, const void*, const void*, Layout, const void*, Layout,            \
    const void*, const void*, Layout, void*, Layout, const Algo*, void*, size_t, void*)

struct Api {
#define SKUD_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  SKUD_CUBLAS_FUNCTIONS(SKUD_DECLARE)
#undef SKUD_DECLARE

  size_t version = 0;
};

}  // namespace skud::lt
