#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/plan/plan.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/cublas.h"

namespace skud {

// A CUDA context, and the kernels that skud has loaded into it. Thread-safe.
class CudaContext {
 public:
  // Makes the context current on this thread, until the end of the scope.
  class Scope {
   public:
    explicit Scope(const CudaContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    // Whether another context was current.
    bool displaces() const { return pushed_ != nullptr && before_ != nullptr; }

   private:
    const cu::Api* pushed_ = nullptr;
    cu::Context before_ = nullptr;
  };

  // The same, for loading, allocating and freeing. Otherwise those would spoil a graph that any
  // thread is capturing in the global mode, as PyTorch does.
  class RelaxedScope {
   public:
    explicit RelaxedScope(const CudaContext& context);
    RelaxedScope(const RelaxedScope&) = delete;
    RelaxedScope& operator=(const RelaxedScope&) = delete;
    ~RelaxedScope();

   private:
    const Scope scope_;
    const cu::Api& api_;
    int mode_ = cu::kCaptureRelaxed;
  };

  // Shares the device's primary context, which is the one that the CUDA runtime and PyTorch use.
  static absl::StatusOr<std::shared_ptr<CudaContext>> RetainPrimary(const cu::Api& api,
                                                                    cu::Device device);

  // Borrows `handle`, or holds a reference to it if it is the primary context of `retained`.
  CudaContext(const cu::Api& api, cu::Context handle, std::optional<cu::Device> retained)
      : api_(api), handle_(handle), retained_(retained) {}
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;
  ~CudaContext();

  const cu::Api& api() const { return api_; }
  cu::Context handle() const { return handle_; }

  bool HasLoaded(const std::string& binary) const;

  // The step's kernel. Its binary is taken from `binaries` the first time, and then stays loaded.
  absl::StatusOr<cu::Function> Load(const GpuKernel& step, const Binaries& binaries);

  absl::StatusOr<std::shared_ptr<LoadedMatmul>> Load(const Matmul& matmul, int slots);

  // A word of host memory that the context's kernels can set, with no synchronisation. It is never
  // freed, since a graph may hold its address.
  absl::StatusOr<uint32_t*> Alarm();

  // Whether it has been set since the last call.
  bool TakeAlarm() const;

  // If `stream` is capturing, keeps `resource` alive until the graph and its instances are gone.
  absl::Status LendToCapture(cu::Stream stream, const std::shared_ptr<void>& resource);

  // Lets go of what was lent to graphs that are gone.
  void EndLoans();

 private:
  // The driver's callback may not call the driver, so it cannot free the resource itself.
  struct Loan {
    std::shared_ptr<void> resource;
    std::atomic<bool> is_returned = false;
  };

  const cu::Api& api_;
  const cu::Context handle_;
  const std::optional<cu::Device> retained_;
  mutable std::mutex mutex_;
  std::map<std::string, cu::Module> modules_;
  std::shared_ptr<lt::HandleData> cublas_;
  std::atomic<uint32_t*> alarm_ = nullptr;
  std::list<Loan> loans_;
};

}  // namespace skud
