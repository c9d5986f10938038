#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "kernels/compile/binary_cache.h"
#include "kernels/compile/compiler.h"

namespace skud {

// How many kernels this process should compile at once.
int CompilersAtOnce();

// Compiles into a cache the binaries that it lacks, several at a time, while its owner does other
// work. For one thread.
class CompileQueue {
 public:
  using Recipes = std::span<const Recipe* const>;

  // The references must outlive it.
  CompileQueue(DeviceInfo device, const Compiler& compiler, BinaryCache& cache)
      : device_(std::move(device)), compiler_(compiler), cache_(cache) {}

  // Puts them in order behind all that wait.
  void Add(Recipes recipes);

  // Puts them first, waits for them, and returns the failures by binary.
  std::map<std::string, absl::Status> Await(Recipes recipes);

  // Forgets those that have not begun.
  void Drop();

 private:
  struct Job {
    std::string binary;
    KernelSource source;
  };

  absl::Status Compile(const Job& job);
  void Serve(const std::stop_token& stop);

  const DeviceInfo device_;
  const Compiler& compiler_;
  BinaryCache& cache_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> waiting_;
  std::set<std::string> unfinished_;  // Waiting or begun.
  std::vector<std::jthread> threads_;
};

// With the device's usual compiler.
std::map<std::string, absl::Status> CompileMissing(CompileQueue::Recipes recipes,
                                                   const DeviceInfo& device, BinaryCache& cache);

}  // namespace skud
