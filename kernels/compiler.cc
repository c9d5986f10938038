#include "kernels/compiler.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "core/status.h"
#include "runtime/cuda_api.h"

namespace skud {
namespace {

// A node's other work needs its cores too.
constexpr unsigned kMaxThreads = 16;

absl::Status Compile(const std::string& binary, const KernelSource& source, Arch arch,
                     BinaryCache& cache) {
  SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
  SKUD_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(api->version));
  SKUD_ASSIGN_OR_RETURN(Nvrtc::Output output,
                        nvrtc.Compile(source.text, source.headers->headers, arch));
  cache.RememberAndSave(binary, std::make_shared<const std::string>(std::move(output.cubin)));
  return absl::OkStatus();
}

}  // namespace

std::map<std::string, absl::Status> CompileMissing(std::span<const Recipe* const> recipes,
                                                   Arch arch, BinaryCache& cache) {
  struct Job {
    const std::string* binary;
    const KernelSource* source;
    absl::Status* result;
  };
  std::map<std::string, absl::Status> results;
  std::vector<Job> jobs;
  for (const Recipe* recipe : recipes) {
    for (const auto& [binary, source] : recipe->sources) {
      if (!results.contains(binary) && cache.Find(binary) == nullptr) {
        jobs.push_back({&binary, &source, &results[binary]});
      }
    }
  }
  {
    std::atomic<size_t> next = 0;
    const unsigned cores = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads);
    std::vector<std::jthread> threads(std::min<size_t>(jobs.size(), cores));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t i = next++; i < jobs.size(); i = next++) {
          *jobs[i].result = Compile(*jobs[i].binary, *jobs[i].source, arch, cache);
        }
      });
    }
  }
  std::erase_if(results, [](const auto& entry) { return entry.second.ok(); });
  return results;
}

}  // namespace skud
