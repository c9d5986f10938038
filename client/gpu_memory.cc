#include "client/gpu_memory.h"

#include <algorithm>
#include <bit>
#include <map>

#include "core/base/fork.h"
#include "core/base/status.h"
#include "runtime/cuda/context.h"

namespace skud {

absl::StatusOr<std::shared_ptr<CudaContext>> PrimaryOf(int gpu) {
  SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
  const ForkLock lock;
  static auto& retained = *new std::map<int, std::shared_ptr<CudaContext>>;
  std::shared_ptr<CudaContext>& context = retained[gpu];
  if (context == nullptr) {
    cu::Device device = 0;
    SKUD_RETURN_IF_ERROR(SKUD_CU(*api, DeviceGet, &device, gpu));
    SKUD_ASSIGN_OR_RETURN(context, CudaContext::RetainPrimary(*api, device));
  }
  return context;
}

absl::StatusOr<void*> AllocateOnGpu(int gpu, size_t bytes) {
  SKUD_ASSIGN_OR_RETURN(const auto context, PrimaryOf(gpu));
  const CudaContext::RelaxedScope scope(*context);
  cu::Address address = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(context->api(), MemAlloc, &address, std::max<size_t>(bytes, 1)));
  return std::bit_cast<void*>(address);
}

void FreeOnGpu(int gpu, void* memory) {
  const auto context = PrimaryOf(gpu);
  if (!context.ok()) return;
  const CudaContext::RelaxedScope scope(**context);
  (*context)->api().MemFree(std::bit_cast<cu::Address>(memory));
}

absl::Status AwaitStream(int gpu, void* stream) {
  SKUD_ASSIGN_OR_RETURN(const auto context, PrimaryOf(gpu));
  const CudaContext::Scope scope(*context);
  return SKUD_CU(context->api(), StreamSynchronize, static_cast<cu::Stream>(stream));
}

}  // namespace skud
