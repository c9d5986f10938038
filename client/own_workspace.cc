#include "client/own_workspace.h"

#include "core/base/fork.h"
#include "core/base/status.h"
#include "runtime/cpu/device.h"
#include "runtime/cuda/device.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

constexpr size_t kMostStreams = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<OwnWorkspace>> OwnWorkspace::Create(std::shared_ptr<CudaContext> gpu,
                                                                   int64_t bytes) {
  if (gpu != nullptr) gpu->EndLoans();
  SKUD_ASSIGN_OR_RETURN(Memory first,
                        gpu != nullptr ? AllocateIn(gpu, bytes) : AllocateOnHost(bytes));
  return std::make_unique<OwnWorkspace>(std::move(gpu), bytes, std::move(first));
}

OwnWorkspace::OwnWorkspace(std::shared_ptr<CudaContext> gpu, int64_t bytes, Memory first)
    : gpu_(std::move(gpu)), bytes_(bytes), forks_(ForkCount()), first_(std::move(first)) {
  if (gpu_ != nullptr) taken_[{}];
}

OwnWorkspace::~OwnWorkspace() {
  if (gpu_ != nullptr) gpu_->EndLoans();
}

absl::Status OwnWorkspace::Use(void* stream,
                               absl::FunctionRef<absl::Status(void* workspace)> launch) {
  if (forks_ != ForkCount()) {  // The thread whose turn it was is not in this process.
    const ForkLock lock;
    if (forks_ != ForkCount()) std::construct_at(&mutex_);
    forks_ = ForkCount();
  }
  const std::lock_guard turn(mutex_);
  SKUD_ASSIGN_OR_RETURN(void* const workspace, gpu_ != nullptr ? For(stream) : first_.get());
  return launch(workspace);
}

absl::StatusOr<void*> OwnWorkspace::For(void* stream) {
  const bool is_per_thread = reinterpret_cast<uintptr_t>(stream) == cu::kStreamPerThread;
  const Stream id(stream, is_per_thread ? std::this_thread::get_id() : std::thread::id());
  if (first_ != nullptr) {  // It takes the entry that was made for it.
    auto entry = taken_.extract(taken_.begin());
    entry.key() = id;
    entry.mapped() = std::move(first_);
    taken_.insert(std::move(entry));
  }
  auto found = taken_.find(id);
  if (found == taken_.end()) {
    if (taken_.size() == kMostStreams)
      return Invalid("the plan has run on ", kMostStreams, " streams; give it a workspace");
    SKUD_ASSIGN_OR_RETURN(Memory memory, AllocateIn(gpu_, bytes_));
    found = taken_.emplace(id, std::move(memory)).first;
  }
  // A graph may outlive the plan.
  SKUD_RETURN_IF_ERROR(gpu_->LendToCapture(static_cast<cu::Stream>(stream), found->second));
  return found->second.get();
}

absl::Status WithWorkspace(int64_t bytes, void* given, OwnWorkspace* own, void* stream,
                           absl::FunctionRef<absl::Status(void* workspace)> launch) {
  if (bytes == 0) return launch(nullptr);
  if (reinterpret_cast<uintptr_t>(given) % kWorkspaceAlignment != 0)
    return Invalid("the workspace does not start on a multiple of ", kWorkspaceAlignment, " bytes");
  if (given != nullptr) return launch(given);
  if (own == nullptr) return Invalid("the plan must be given ", bytes, " bytes of workspace");
  return own->Use(stream, launch);
}

}  // namespace skud
