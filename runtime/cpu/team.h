#pragma once

#include "runtime/cpu/openmp.h"
#include "runtime/cpu/thread_pool.h"

namespace skud {

// The threads that run the CPU's kernels. Cheap to copy, and thread-safe.
class Team {
 public:
  // So many of skud's own one pool.
  static Team Own(int threads);

  // PyTorch's threads, or those of another OpenMP runtime that this process has loaded, since two
  // pools would spin against each other. Otherwise skud's own. It has no more than the affinity
  // mask and the cgroup quota allow, nor than `at_most` unless that is 0.
  static Team OfThisProcess(int at_most = 0);

  // With no more threads than OpenMP allows the calling thread just now.
  Team Now() const;

  int size() const { return size_; }
  bool is_borrowed() const { return openmp_ != nullptr && OpenMp::HasItsThreads(); }

  // The caller takes part. It allocates nothing, once a forked child has started its threads.
  void Run(SharedWork work, void* context) const;

 private:
  int size_ = 1;
  const OpenMp* openmp_ = nullptr;
};

}  // namespace skud
