#include <cublasLt.h>
#include <cuda.h>
#include <cudaTypedefs.h>
#include <gtest/gtest.h>

#include <map>

#include "runtime/cuda/api.h"
#include "runtime/cuda/cublas_api.h"

// Holds our declarations of the driver's and cuBLASLt's APIs against the toolkit's.

namespace skud::cu {
namespace {

TEST(CudaAbi, ConstantsMatch) {
  const std::pair<int, int> pairs[] = {
      {kSuccess, CUDA_SUCCESS},
      {kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY},
      {kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {kComputeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE},
      {kMemoryClockKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
      {kMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
      {kL2CacheBytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {kStreamNonBlocking, CU_STREAM_NON_BLOCKING},
      {kHostAllocDeviceMap, CU_MEMHOSTALLOC_DEVICEMAP},
      {kCaptureGlobal, CU_STREAM_CAPTURE_MODE_GLOBAL},
      {kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED},
      {kCaptureActive, CU_STREAM_CAPTURE_STATUS_ACTIVE},
      {kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC},
      {kGraphUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE},
      {kPointerDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL},
      {kStreamPerThread, reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD)},
      {kCaptureThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL},
      {kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {kProgrammaticStreamSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION}};
  for (const auto& [ours, theirs] : pairs) EXPECT_EQ(ours, theirs);
}

TEST(CudaAbi, StructsMatch) {
  EXPECT_EQ(sizeof(Uuid), sizeof(CUuuid));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value),
            offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

// Each parameter's size, which is negative for a pointer.
template <typename R, typename... Parameters>
std::vector<int> ShapeOf(R (*)(Parameters...)) {
  return {(std::is_pointer_v<Parameters> ? -1 : 1) *
          static_cast<int>(sizeof(Parameters))...};  // NOLINT(bugprone-sizeof-expression)
}

// Each is the newest form that is no newer than kApiVersion, which is what cuGetProcAddress gives.
TEST(CudaAbi, SignaturesMatch) {
#define THEIRS(name, version) {#name, ShapeOf(PFN_cu##name##_v##version{})}
  const std::map<std::string, std::vector<int>> theirs{
      THEIRS(GetErrorName, 6000),
      THEIRS(Init, 2000),
      THEIRS(DriverGetVersion, 2020),
      THEIRS(DeviceGetCount, 2000),
      THEIRS(DeviceGet, 2000),
      THEIRS(DeviceGetName, 2000),
      THEIRS(DeviceGetUuid, 11040),
      THEIRS(DeviceTotalMem, 3020),
      THEIRS(DeviceGetAttribute, 2000),
      THEIRS(DevicePrimaryCtxRetain, 7000),
      THEIRS(DevicePrimaryCtxRelease, 11000),
      THEIRS(CtxGetCurrent, 4000),
      THEIRS(CtxGetId, 12000),
      THEIRS(CtxGetDevice, 2000),
      THEIRS(CtxPushCurrent, 4000),
      THEIRS(CtxPopCurrent, 4000),
      THEIRS(MemGetInfo, 3020),
      THEIRS(FuncSetAttribute, 9000),
      THEIRS(MemAlloc, 3020),
      THEIRS(MemFree, 3020),
      THEIRS(MemHostAlloc, 2020),
      THEIRS(StreamGetCaptureInfo, 12030),
      THEIRS(UserObjectCreate, 11030),
      THEIRS(GraphRetainUserObject, 11030),
      THEIRS(PointerGetAttribute, 4000),
      THEIRS(ThreadExchangeStreamCaptureMode, 10010),
      THEIRS(MemcpyHtoDAsync, 3020),
      THEIRS(MemcpyDtoHAsync, 3020),
      THEIRS(MemcpyDtoDAsync, 3020),
      THEIRS(MemsetD8Async, 3020),
      THEIRS(ModuleLoadData, 2000),
      THEIRS(ModuleUnload, 2000),
      THEIRS(ModuleGetFunction, 2000),
      THEIRS(LaunchKernelEx, 11060),
      THEIRS(StreamCreate, 2000),
      THEIRS(StreamDestroy, 4000),
      THEIRS(StreamSynchronize, 2000),
      THEIRS(StreamBeginCapture, 10010),
      THEIRS(StreamEndCapture, 10000),
      THEIRS(GraphInstantiateWithFlags, 11040),
      THEIRS(GraphLaunch, 10000),
      THEIRS(GraphDestroy, 10000),
      THEIRS(GraphExecDestroy, 10000),
      THEIRS(EventCreate, 2000),
      THEIRS(EventDestroy, 4000),
      THEIRS(EventRecord, 2000),
      THEIRS(EventElapsedTime, 2000)};
#define OURS(name, ...) {#name, ShapeOf(Api().name)},
  const std::map<std::string, std::vector<int>> ours{SKUD_CUDA_FUNCTIONS(OURS)};
  EXPECT_EQ(ours, theirs);
}

TEST(CublasAbi, ConstantsAndStructsMatch) {
  using namespace lt;
  const std::pair<uint64_t, uint64_t> pairs[] = {
      {kF32, CUDA_R_32F},
      {kF64, CUDA_R_64F},
      {kF16, CUDA_R_16F},
      {kBf16, CUDA_R_16BF},
      {kComputeF32, CUBLAS_COMPUTE_32F},
      {kComputeF64, CUBLAS_COMPUTE_64F},
      {kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32},
      {kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA},
      {kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB},
      {kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE},
      {kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER},
      {kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT},
      {kBias, CUBLASLT_EPILOGUE_BIAS},
      {kBiasRelu, CUBLASLT_EPILOGUE_RELU_BIAS},
      {kBiasGelu, CUBLASLT_EPILOGUE_GELU_BIAS},
      {kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT},
      {kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET},
      {kMaxWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES},
      {kReductionMask, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK},
      {kAlignmentA + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES},
      {kImplementationMask, CUBLASLT_MATMUL_PREF_IMPL_MASK},
      {kNumericalFlags, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS},
      {kLeastAlignmentA + 3, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES},
      {kId, CUBLASLT_ALGO_CONFIG_ID},
      {kTile, CUBLASLT_ALGO_CONFIG_TILE_ID},
      {kSplits, CUBLASLT_ALGO_CONFIG_SPLITK_NUM},
      {kReduction, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME},
      {kInnerShape, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID},
      {kClusterShape, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID},
      {kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {kTensorOps, CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK},
      {kAccumulateF16, CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_16F},
      {kAccumulateI32, CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32I},
      {kInputF16, CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F},
      {kInputBf16, CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF},
      {sizeof(Algo), sizeof(cublasLtMatmulAlgo_t)},
      {sizeof(Heuristic), sizeof(cublasLtMatmulHeuristicResult_t)},
      {offsetof(Heuristic, workspace_bytes),
       offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize)}};
  for (const auto& [ours, theirs] : pairs) EXPECT_EQ(ours, theirs);
}

TEST(CublasAbi, SignaturesMatch) {
#define COMPARE(name, ...) \
  EXPECT_EQ(ShapeOf(lt::Api().name), ShapeOf(decltype(&cublasLt##name){})) << #name;
  SKUD_CUBLAS_FUNCTIONS(COMPARE)
}

}  // namespace
}  // namespace skud::cu
