#include "runtime/cuda/api.h"

#include <dlfcn.h>

#include "core/base/status.h"
#include "runtime/hardware_error.h"

namespace skud::cu {
namespace {

constexpr Result kStubLibrary = 34;
constexpr Result kNoDevice = 100;

// An uncorrectable error of memory or of NVLink, or one that the GPU contained.
bool IsOfHardware(Result result) { return result == 214 || result == 220 || result == 226; }

// After these, which a kernel causes, the context is unusable until the process ends.
bool IsSticky(Result result) {
  return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719) ||
         result == 721;
}

absl::Status NoDriver() { return absl::NotFoundError("no NVIDIA driver is installed"); }

absl::Status TooOld() {
  return absl::FailedPreconditionError("the NVIDIA driver is older than CUDA 12.3");
}

absl::StatusOr<Api> Load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return NoDriver();
  using GetProcAddress = Result (*)(const char*, void**, int, uint64_t, int*);
  const auto lookup = reinterpret_cast<GetProcAddress>(dlsym(library, "cuGetProcAddress_v2"));
  if (lookup == nullptr) return TooOld();

  Api api;
  Result result = kSuccess;
  const auto find = [&]<typename F>(const char* name, F& function) {
    void* address = nullptr;
    result = lookup(name, &address, kApiVersion, 0, nullptr);
    function = reinterpret_cast<F>(address);
    return result == kSuccess && address != nullptr;
  };
#define SKUD_FIND(name, ...) &&find("cu" #name, api.name)
  const bool complete = true SKUD_CUDA_FUNCTIONS(SKUD_FIND);
#undef SKUD_FIND
  if (result == kStubLibrary) return NoDriver();
  if (!complete) return TooOld();
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DriverGetVersion, &api.version));
  if (api.version < kApiVersion) return TooOld();
  return api;
}

// It is never destroyed: a client's plans may outlive main().
const absl::StatusOr<Api>& Loaded() {
  static const auto& api = *new absl::StatusOr<Api>(Load());
  return api;
}

}  // namespace

absl::Status Api::Failure(Result result, const char* call) const {
  const char* name = nullptr;
  GetErrorName(result, &name);
  const std::string message =
      absl::StrCat(call, ": ", name != nullptr ? name : "error", " (", result, ")");
  if (result == kOutOfMemory) return absl::ResourceExhaustedError(message);
  if (IsOfHardware(result)) return HardwareError(message);
  return IsSticky(result) ? absl::DataLossError(message) : absl::InternalError(message);
}

absl::StatusOr<int> DriverVersion() {
  SKUD_RETURN_IF_ERROR(Loaded().status());
  return Loaded()->version;
}

absl::StatusOr<const Api*> LoadApi() {
  SKUD_RETURN_IF_ERROR(Loaded().status());
  const Api& api = *Loaded();
  static const Result started = api.Init(0);
  if (started == kNoDevice || started == kStubLibrary)
    return absl::NotFoundError("no GPU is visible");
  SKUD_RETURN_IF_ERROR(api.Check(started, "cuInit"));
  return &api;
}

}  // namespace skud::cu
