#include "kernels/compile/compiler.h"

#include "core/base/status.h"
#include "runtime/cpu/compiler.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/nvrtc.h"

namespace skud {
namespace {

class CudaCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const DeviceInfo& device, Dialect dialect) const override {
    return Nvrtc::Options(device.arch, dialect);
  }

  absl::StatusOr<std::string> Compile(const KernelSource& source,
                                      const DeviceInfo& device) const override {
    SKUD_ASSIGN_OR_RETURN(const int driver_version, cu::DriverVersion());
    SKUD_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(driver_version));
    SKUD_ASSIGN_OR_RETURN(Nvrtc::Output output, nvrtc.Compile(source.text, source.headers->headers,
                                                              device.arch, source.dialect));
    return std::move(output.cubin);
  }
};

class CpuCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const DeviceInfo& device, Dialect dialect) const override {
    return HostCompilerOptions(device.host, dialect);
  }

  absl::StatusOr<std::string> Compile(const KernelSource& source,
                                      const DeviceInfo& device) const override {
    if (device.host.compiler.empty()) return absl::NotFoundError("the daemon has no compiler");
    return CompileForHost(device.host, source.text, source.headers->headers, source.dialect);
  }
};

}  // namespace

const Compiler& CompilerFor(const DeviceInfo& device) {
  static const CudaCompiler cuda;
  static const CpuCompiler cpu;
  if (device.is_gpu()) return cuda;
  return cpu;
}

}  // namespace skud
