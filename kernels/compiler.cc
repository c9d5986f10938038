#include "kernels/compiler.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "core/status.h"
#include "runtime/cpu_limits.h"
#include "runtime/cuda_api.h"
#include "runtime/host_compiler.h"
#include "runtime/nvrtc.h"

namespace skud {
namespace {

// A node's other work needs its cores too.
constexpr int kMaxThreads = 16;

class CudaCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const DeviceInfo& device) const override {
    return Nvrtc::Options(device.arch);
  }

  absl::StatusOr<std::string> Compile(const KernelSource& source,
                                      const DeviceInfo& device) const override {
    SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
    SKUD_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(api->version));
    SKUD_ASSIGN_OR_RETURN(Nvrtc::Output output,
                          nvrtc.Compile(source.text, source.headers->headers, device.arch));
    return std::move(output.cubin);
  }
};

class CpuCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const DeviceInfo& device) const override {
    return HostCompilerOptions(device.host);
  }

  absl::StatusOr<std::string> Compile(const KernelSource& source,
                                      const DeviceInfo& device) const override {
    return CompileForHost(device.host, source.text, source.headers->headers);
  }
};

absl::Status Compile(const std::string& binary, const KernelSource& source,
                     const DeviceInfo& device, BinaryCache& cache) {
  SKUD_ASSIGN_OR_RETURN(std::string image, CompilerFor(device).Compile(source, device));
  cache.RememberAndSave(binary, std::make_shared<const std::string>(std::move(image)));
  return absl::OkStatus();
}

}  // namespace

const Compiler& CompilerFor(const DeviceInfo& device) {
  static const CudaCompiler cuda;
  static const CpuCompiler cpu;
  if (device.is_gpu()) return cuda;
  return cpu;
}

std::map<std::string, absl::Status> CompileMissing(std::span<const Recipe* const> recipes,
                                                   const DeviceInfo& device, BinaryCache& cache) {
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
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++)
      *jobs[i].result = Compile(*jobs[i].binary, *jobs[i].source, device, cache);
  };
  {
    const size_t threads = std::min<size_t>(jobs.size(), std::min(UsableThreads(), kMaxThreads));
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < threads) helpers.emplace_back(drain);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    drain();
  }
  // A compiler that was killed, or short of memory or processes, may do better alone.
  for (const Job& job : jobs) {
    if (!job.result->ok()) *job.result = Compile(*job.binary, *job.source, device, cache);
  }
  std::erase_if(results, [](const auto& entry) { return entry.second.ok(); });
  return results;
}

}  // namespace skud
