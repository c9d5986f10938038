#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"

// The part of CUDA's driver API that skud calls, declared here so that it builds with no toolkit.
// tests/runtime/cuda_abi_test.cc holds these declarations against cuda.h.

namespace skud::cu {

// The version of the API whose signatures are below. It is also the oldest driver that will do:
// graphs could not hold a dependent launch before it.
inline constexpr int kApiVersion = 12030;

using Result = int;
using Device = int;
using Address = uint64_t;
using Context = struct ContextHandle*;
using Module = struct ModuleHandle*;
using Function = struct FunctionHandle*;
using Stream = struct StreamHandle*;
using Event = struct EventHandle*;
using Graph = struct GraphHandle*;
using GraphExec = struct GraphExecHandle*;
using UserObject = struct UserObjectHandle*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;

inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kComputeMode = 20;
inline constexpr int kMemoryClockKhz = 36;
inline constexpr int kMemoryBusBits = 37;
inline constexpr int kL2CacheBytes = 38;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kHostAllocDeviceMap = 2;
inline constexpr int kCaptureGlobal = 0;
inline constexpr int kCaptureThreadLocal = 1;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kCaptureActive = 1;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kGraphUserObjectMove = 1;
inline constexpr int kPointerDeviceOrdinal = 9;
// Handles up to this stand for a default stream of whichever context is current.
inline constexpr uintptr_t kStreamPerThread = 2;
inline constexpr int kProgrammaticStreamSerialization = 6;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kUnaskedSharedBytes = 48 << 10;  // A kernel that wants more must set that.
inline constexpr size_t kMaxParameterBytes = 32764;

struct Uuid {
  unsigned char bytes[16];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(name without "cu", parameters...)
#define SKUD_CUDA_FUNCTIONS(X)                                                                  \
  X(GetErrorName, Result, const char**)                                                         \
  X(Init, unsigned)                                                                             \
  X(DriverGetVersion, int*)                                                                     \
  X(DeviceGetCount, int*)                                                                       \
  X(DeviceGet, Device*, int)                                                                    \
  X(DeviceGetName, char*, int, Device)                                                          \
  X(DeviceGetUuid, Uuid*, Device)                                                               \
  X(DeviceTotalMem, size_t*, Device)                                                            \
  X(DeviceGetAttribute, int*, int, Device)                                                      \
  X(DevicePrimaryCtxRetain, Context*, Device)                                                   \
  X(DevicePrimaryCtxRelease, Device)                                                            \
  X(CtxGetCurrent, Context*)                                                                    \
  X(CtxGetId, Context, uint64_t*)                                                               \
  X(CtxGetDevice, Device*)                                                                      \
  X(CtxPushCurrent, Context)                                                                    \
  X(CtxPopCurrent, Context*)                                                                    \
  X(MemGetInfo, size_t*, size_t*)                                                               \
  X(MemAlloc, Address*, size_t)                                                                 \
  X(MemFree, Address)                                                                           \
  X(MemHostAlloc, void**, size_t, unsigned)                                                     \
  X(PointerGetAttribute, void*, int, Address)                                                   \
  X(MemcpyHtoDAsync, Address, const void*, size_t, Stream)                                      \
  X(MemcpyDtoHAsync, void*, Address, size_t, Stream)                                            \
  X(MemcpyDtoDAsync, Address, Address, size_t, Stream)                                          \
  X(MemsetD8Async, Address, unsigned char, size_t, Stream)                                      \
  X(ModuleLoadData, Module*, const void*)                                                       \
  X(ModuleUnload, Module)                                                                       \
  X(ModuleGetFunction, Function*, Module, const char*)                                          \
  X(FuncSetAttribute, Function, int, int)                                                       \
  X(LaunchKernelEx, const LaunchConfig*, Function, void**, void**)                              \
  X(StreamCreate, Stream*, unsigned)                                                            \
  X(StreamDestroy, Stream)                                                                      \
  X(StreamSynchronize, Stream)                                                                  \
  X(StreamGetCaptureInfo, Stream, int*, uint64_t*, Graph*, const void**, const void**, size_t*) \
  X(StreamBeginCapture, Stream, int)                                                            \
  X(StreamEndCapture, Stream, Graph*)                                                           \
  X(ThreadExchangeStreamCaptureMode, int*)                                                      \
  X(GraphInstantiateWithFlags, GraphExec*, Graph, uint64_t)                                     \
  X(UserObjectCreate, UserObject*, void*, void (*)(void*), unsigned, unsigned)                  \
  X(GraphRetainUserObject, Graph, UserObject, unsigned, unsigned)                               \
  X(GraphLaunch, GraphExec, Stream)                                                             \
  X(GraphDestroy, Graph)                                                                        \
  X(GraphExecDestroy, GraphExec)                                                                \
  X(EventCreate, Event*, unsigned)                                                              \
  X(EventDestroy, Event)                                                                        \
  X(EventRecord, Event, Stream)                                                                 \
  X(EventElapsedTime, float*, Event, Event)

struct Api {
#define SKUD_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SKUD_CUDA_FUNCTIONS(SKUD_DECLARE)
#undef SKUD_DECLARE

  int version = 0;

  // ResourceExhausted when memory is short, DataLoss when the context is lost, else Internal.
  absl::Status Check(Result result, const char* call) const {
    return result == kSuccess ? absl::OkStatus() : Failure(result, call);
  }

 private:
  absl::Status Failure(Result result, const char* call) const;
};

// Such as 13000. It opens no device. NotFound if the machine has no driver. Thread-safe.
absl::StatusOr<int> DriverVersion();

// Initialises the driver, which then holds the GPUs' device files until the process ends. So a
// daemon leaves this to its workers. NotFound if the machine has no driver or no GPU. Thread-safe.
absl::StatusOr<const Api*> LoadApi();

}  // namespace skud::cu

// Calls the driver, and gives its result as a Status.
#define SKUD_CU(api, name, ...) (api).Check((api).name(__VA_ARGS__), "cu" #name)
