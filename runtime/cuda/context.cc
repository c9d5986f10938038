#include "runtime/cuda/context.h"

#include "core/base/status.h"

namespace skud {

CudaContext::Scope::Scope(const CudaContext& context) {
  // If the push fails, so does the call that it was for, which reports it.
  context.api_.CtxGetCurrent(&before_);
  if (before_ != context.handle_ && context.api_.CtxPushCurrent(context.handle_) == cu::kSuccess) {
    pushed_ = &context.api_;
  }
}

CudaContext::Scope::~Scope() {
  cu::Context popped = nullptr;
  if (pushed_ != nullptr) pushed_->CtxPopCurrent(&popped);
}

CudaContext::RelaxedScope::RelaxedScope(const CudaContext& context)
    : scope_(context), api_(context.api_) {
  api_.ThreadExchangeStreamCaptureMode(&mode_);
}

CudaContext::RelaxedScope::~RelaxedScope() { api_.ThreadExchangeStreamCaptureMode(&mode_); }

absl::StatusOr<std::shared_ptr<CudaContext>> CudaContext::RetainPrimary(const cu::Api& api,
                                                                        cu::Device device) {
  cu::Context handle = nullptr;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DevicePrimaryCtxRetain, &handle, device));
  return std::make_shared<CudaContext>(api, handle, device);
}

CudaContext::~CudaContext() {
  {
    const RelaxedScope scope(*this);
    cublas_.reset();
    for (const auto& [binary, module] : modules_) api_.ModuleUnload(module);
  }
  if (retained_) api_.DevicePrimaryCtxRelease(*retained_);
}

bool CudaContext::HasLoaded(const std::string& binary) const {
  const std::lock_guard lock(mutex_);
  return modules_.contains(binary);
}

absl::StatusOr<cu::Function> CudaContext::Load(const GpuKernel& step, const Binaries& binaries) {
  const RelaxedScope scope(*this);
  const std::lock_guard lock(mutex_);
  auto loaded = modules_.find(step.binary);
  if (loaded == modules_.end()) {
    const auto image = binaries.find(step.binary);
    if (image == binaries.end()) {
      return absl::NotFoundError(absl::StrCat("binary ", step.binary, " is missing"));
    }
    cu::Module module = nullptr;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, ModuleLoadData, &module, image->second->data()));
    loaded = modules_.emplace(step.binary, module).first;
  }
  // Under lazy loading this is also what puts the kernel on the device, ahead of its first launch.
  cu::Function function = nullptr;
  SKUD_RETURN_IF_ERROR(
      SKUD_CU(api_, ModuleGetFunction, &function, loaded->second, step.entry.c_str()));
  if (step.shared_bytes() > cu::kUnaskedSharedBytes) {
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, FuncSetAttribute, function, cu::kMaxDynamicSharedBytes,
                                 static_cast<int>(step.shared_bytes())));
  }
  return function;
}

absl::StatusOr<std::shared_ptr<LoadedMatmul>> CudaContext::Load(const Matmul& matmul, int slots) {
  const RelaxedScope scope(*this);
  const std::lock_guard lock(mutex_);
  if (cublas_ == nullptr) {
    SKUD_ASSIGN_OR_RETURN(cublas_, OpenCublas());
  }
  return LoadedMatmul::Create(cublas_, matmul, slots);
}

// With unified addressing, the GPU knows the word by the same address.
absl::StatusOr<uint32_t*> CudaContext::Alarm() {
  const RelaxedScope scope(*this);
  const std::lock_guard lock(mutex_);
  if (alarm_ == nullptr) {
    void* word = nullptr;
    SKUD_RETURN_IF_ERROR(
        SKUD_CU(api_, MemHostAlloc, &word, sizeof(uint32_t), cu::kHostAllocDeviceMap));
    alarm_ = new (word) uint32_t(0);
  }
  return alarm_.load();
}

bool CudaContext::TakeAlarm() const {
  uint32_t* const word = alarm_;
  return word != nullptr && std::atomic_ref(*word) != 0 && std::atomic_ref(*word).exchange(0) != 0;
}

absl::Status CudaContext::LendToCapture(cu::Stream stream, const std::shared_ptr<void>& resource) {
  const Scope scope(*this);
  int capture = 0;
  cu::Graph graph = nullptr;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api_, StreamGetCaptureInfo, stream, &capture, nullptr, &graph,
                               nullptr, nullptr, nullptr));
  if (capture != cu::kCaptureActive) return absl::OkStatus();

  std::list<Loan> loan(1);
  loan.front().resource = resource;
  const auto give_back = [](void* lent) { static_cast<Loan*>(lent)->is_returned = true; };
  cu::UserObject object = nullptr;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api_, UserObjectCreate, &object, &loan.front(), give_back, 1,
                               cu::kUserObjectNoDestructorSync));
  const std::lock_guard lock(mutex_);
  loans_.splice(loans_.end(), loan);
  return SKUD_CU(api_, GraphRetainUserObject, graph, object, 1, cu::kGraphUserObjectMove);
}

void CudaContext::EndLoans() {
  const std::lock_guard lock(mutex_);
  loans_.remove_if([](const Loan& loan) { return loan.is_returned.load(); });
}

}  // namespace skud
