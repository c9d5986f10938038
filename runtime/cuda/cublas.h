#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/device_info.h"
#include "core/plan/plan.h"
#include "runtime/cuda/cublas_api.h"
#include "runtime/device.h"

namespace skud {

// Such as "cuBLASLt 130000", for the library that this process has or would load. Empty if there is
// none. The first call loads it.
std::string CublasVersion();

// The same with its file, if this process has loaded one already. It is quick if it has not.
CallersLibrary LoadedCublas();

// Has this process use that file. Call it before any other thread runs.
void UseCublasAt(std::string path);

// A handle for the current CUDA context.
absl::StatusOr<std::shared_ptr<lt::HandleData>> OpenCublas();

// A Matmul, described to the library. It admits only algorithms whose numerical flags keep the
// Matmul's word: sums in f32 or f64, split or not, with no atomics, and tensor cores only if
// allowed. Its context must be current for every call. Thread-safe.
class LoadedMatmul {
 public:
  // If the stated algorithm cannot take this shape, the first suggestion stands in.
  static absl::StatusOr<std::shared_ptr<LoadedMatmul>> Create(
      std::shared_ptr<lt::HandleData> handle, const Matmul& matmul, int slots);

  LoadedMatmul(std::shared_ptr<lt::HandleData> handle, Matmul matmul);
  LoadedMatmul(const LoadedMatmul&) = delete;
  LoadedMatmul& operator=(const LoadedMatmul&) = delete;
  ~LoadedMatmul();

  // The library's suggestions. With `mutate`, also a bounded number of the first two with another
  // split of K, tile or cluster.
  std::vector<Algorithm> Suggest(bool mutate) const;

  absl::Status Launch(void* const* pointers, void* stream) const;

 private:
  absl::Status Describe();
  absl::Status DescribeMatrix(const Matmul::Matrix& matrix, int64_t rows, int64_t columns,
                              lt::Layout& layout) const;
  std::vector<lt::Algo> Heuristics(int count) const;
  std::optional<Algorithm> Admit(const lt::Algo& algo) const;
  std::optional<lt::Algo> Build(const std::vector<int>& numbers) const;
  uint64_t ForbiddenFlags() const;

  const lt::Api& api_;
  const std::shared_ptr<lt::HandleData> handle_;
  const Matmul matmul_;
  lt::Description description_ = nullptr;
  // The library's A, B and result. It is column-major, so it computes out' = b' a'.
  lt::Layout layouts_[3] = {};
  lt::Algo algo_{};
  mutable std::mutex mutex_;  // The bias's pointer is set in the description.
};

}  // namespace skud
