#include "kernels/compile/compile_queue.h"

#include <algorithm>
#include <system_error>

#include "core/base/status.h"
#include "runtime/cpu/limits.h"

namespace skud {

// A node's other work needs its cores too.
int CompilersAtOnce() { return std::min(UsableThreads(), 16); }

void CompileQueue::Add(Recipes recipes) {
  const std::lock_guard lock(mutex_);
  for (const Recipe* recipe : recipes) {
    for (const auto& [binary, source] : recipe->sources) {
      if (cache_.Find(binary) == nullptr && unfinished_.insert(binary).second)
        waiting_.push_back({binary, source});
    }
  }
  try {
    while (threads_.size() < std::min<size_t>(unfinished_.size(), CompilersAtOnce()))
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  changed_.notify_all();
}

std::map<std::string, absl::Status> CompileQueue::Await(Recipes recipes) {
  Add(recipes);
  std::map<std::string, KernelSource> wanted;
  for (const Recipe* recipe : recipes)
    wanted.insert(recipe->sources.begin(), recipe->sources.end());
  const auto is_wanted = [&](const std::string& binary) { return wanted.contains(binary); };
  if (std::unique_lock lock(mutex_); !threads_.empty()) {
    std::ranges::stable_partition(waiting_, is_wanted, &Job::binary);
    changed_.wait(lock, [&] { return std::ranges::none_of(unfinished_, is_wanted); });
  }

  // A compiler that was killed, or short of memory or processes, may do better alone.
  std::map<std::string, absl::Status> failures;
  for (const auto& [binary, source] : wanted) {
    if (cache_.Find(binary) != nullptr) continue;
    if (const absl::Status status = Compile({binary, source}); !status.ok())
      failures[binary] = status;
  }
  return failures;
}

void CompileQueue::Drop() {
  const std::lock_guard lock(mutex_);
  for (const Job& job : waiting_) unfinished_.erase(job.binary);
  waiting_.clear();
}

absl::Status CompileQueue::Compile(const Job& job) try {
  SKUD_ASSIGN_OR_RETURN(std::string image, compiler_.Compile(job.source, device_));
  cache_.RememberAndSave(job.binary, std::make_shared<const std::string>(std::move(image)));
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is no memory to compile in");
}

void CompileQueue::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    const Job job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    Compile(job).IgnoreError();  // Await tries it again, and tells why it fails.
    lock.lock();
    unfinished_.erase(job.binary);
    changed_.notify_all();
  }
}

std::map<std::string, absl::Status> CompileMissing(CompileQueue::Recipes recipes,
                                                   const DeviceInfo& device, BinaryCache& cache) {
  return CompileQueue(device, CompilerFor(device), cache).Await(recipes);
}

}  // namespace skud
