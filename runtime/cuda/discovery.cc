#include "runtime/cuda/discovery.h"

#include <array>
#include <cstdlib>
#include <map>
#include <mutex>

#include "absl/strings/escaping.h"
#include "core/base/status.h"
#include "core/problem/names.h"
#include "runtime/cuda/nvrtc.h"

namespace skud {
namespace {

// An installation may lack a part that it misses only when it compiles.
absl::Status TryOut(const Nvrtc& nvrtc, Arch arch) {
  static std::map<Arch, absl::Status> tried;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!tried.contains(arch)) {
    tried[arch] =
        nvrtc.Compile("extern \"C\" __global__ void __launch_bounds__(1) empty(int) {}\n", {}, arch)
            .status();
  }
  return InContext("an empty kernel does not compile", tried[arch]);
}

// Those who hide every GPU mean to.
bool AreGpusHidden() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (*visible == '\0' || *visible == '-');
}

absl::StatusOr<std::string> NvrtcFor(const cu::Api& api, Arch arch) {
  SKUD_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(api.version));
  if (!nvrtc.Supports(arch)) {
    return absl::FailedPreconditionError(absl::StrCat(nvrtc.name(), " does not know ", Name(arch)));
  }
  SKUD_RETURN_IF_ERROR(TryOut(nvrtc, arch));
  return nvrtc.name();
}

absl::StatusOr<DeviceInfo> Describe(const cu::Api& api, int ordinal, bool needs_nvrtc) {
  cu::Device device = 0;
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGet, &device, ordinal));
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGetName, name.data(), name.size() - 1, device));
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceTotalMem, &memory_bytes, device));
  SKUD_ASSIGN_OR_RETURN(std::string uuid, UuidOf(api, device));
  const auto attribute = [&](int which) {
    int value = 0;
    return api.DeviceGetAttribute(&value, which, device) == cu::kSuccess ? value : 0;
  };

  const Arch arch = CudaArch(attribute(cu::kCapabilityMajor), attribute(cu::kCapabilityMinor));
  if (arch < Arch::kSm75) return absl::FailedPreconditionError("it is older than sm75");
  if (attribute(cu::kComputeMode) != 0) {
    return absl::FailedPreconditionError(
        "it is not in the default compute mode, so a worker cannot share it with your programs");
  }
  const absl::StatusOr<std::string> compiler = NvrtcFor(api, arch);
  if (needs_nvrtc) SKUD_RETURN_IF_ERROR(compiler.status());

  const int sms = attribute(cu::kMultiprocessorCount);
  const double transfers_per_s = 2e3 * attribute(cu::kMemoryClockKhz);
  return DeviceInfo{
      .id = absl::StrCat("cuda:", ordinal),
      .uuid = std::move(uuid),
      .model = absl::StrCat(name.data(), " (", sms, " SMs)"),
      .arch = arch,
      .processors = sms,
      .memory_bytes = static_cast<int64_t>(memory_bytes),
      .cache_bytes = attribute(cu::kL2CacheBytes),
      .peak_bytes_per_s = transfers_per_s * attribute(cu::kMemoryBusBits) / 8,
      .driver = absl::StrCat("CUDA ", api.version / 1000, ".", api.version % 1000 / 10),
      .compiler = compiler.value_or("")};
}

}  // namespace

Inventory FindGpus(bool needs_nvrtc) {
  Inventory inventory;
  const absl::StatusOr<const cu::Api*> api = cu::LoadApi();
  int count = 0;
  const absl::Status status = api.ok() ? SKUD_CU(**api, DeviceGetCount, &count) : api.status();
  if (!status.ok() && !absl::IsNotFound(status)) {
    inventory.warnings.push_back(absl::StrCat("no GPU is served: ", status.message()));
  } else if (count == 0 && cu::DriverVersion().ok() && !AreGpusHidden()) {
    inventory.warnings.emplace_back(
        "no GPU is served: the NVIDIA driver is installed, but it shows none. See that nvidia-smi "
        "lists one, and that this user may open /dev/nvidia*; then restart skud");
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    absl::StatusOr<DeviceInfo> info = Describe(**api, ordinal, needs_nvrtc);
    if (info.ok()) {
      inventory.devices.push_back(*std::move(info));
    } else {
      inventory.warnings.push_back(
          absl::StrCat("cuda:", ordinal, " is not served: ", info.status().message()));
    }
  }
  return inventory;
}

absl::StatusOr<std::string> UuidOf(const cu::Api& api, cu::Device device) {
  cu::Uuid uuid{};
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGetUuid, &uuid, device));
  std::string text =
      absl::BytesToHexString({reinterpret_cast<const char*>(uuid.bytes), sizeof(uuid.bytes)});
  for (const int at : {20, 16, 12, 8}) text.insert(at, 1, '-');
  return absl::StrCat("GPU-", text);
}

absl::StatusOr<cu::Device> FindGpu(const cu::Api& api, absl::string_view uuid) {
  int count = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGetCount, &count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cu::Device device = 0;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGet, &device, ordinal));
    SKUD_ASSIGN_OR_RETURN(const std::string found, UuidOf(api, device));
    if (found == uuid) return device;
  }
  return absl::NotFoundError(absl::StrCat(uuid, " is not visible"));
}

}  // namespace skud
