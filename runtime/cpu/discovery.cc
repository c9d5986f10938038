#include "runtime/cpu/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"
#include "runtime/cpu/compiler.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/limits.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace skud {
namespace {

// For hosts that do not tell the size of their cache.
constexpr int64_t kLeastCacheBytes = 4 << 20;

#ifdef __aarch64__
constexpr Arch kHostArch = Arch::kAarch64;
constexpr const char* kIdentityFields[] = {"CPU implementer", "CPU variant", "CPU part"};
#else
constexpr Arch kHostArch = Arch::kX86_64;
constexpr const char* kIdentityFields[] = {"vendor_id", "cpu family", "model\t"};
#endif

// Several generations may share one model name.
std::string TargetText(const HostTarget& target) {
  std::vector<std::string> words;
  for (const char* field : kIdentityFields) words.push_back(ProcField("/proc/cpuinfo", field));
  words = {absl::StrJoin(words, "/")};
  for (absl::string_view option : target.options) {
    if (absl::ConsumePrefix(&option, "-march=") || absl::ConsumePrefix(&option, "-m"))
      words.emplace_back(option);
  }
  return absl::StrJoin(words, " ");
}

#ifdef __x86_64__
// Clang's __builtin_cpu_supports has no name for it before 19.
bool HasAvxVnni() {
  unsigned eax = 0;
  unsigned other = 0;
  return __get_cpuid_count(7, 1, &eax, &other, &other, &other) != 0 && (eax & bit_AVXVNNI) != 0;
}
#endif

std::string AllowedIsa() {
  return std::string(absl::NullSafeStringView(std::getenv("SKUD_CPU_ISA")));
}

HostTarget ChosenTarget() {
  for (const std::string& isa : {AllowedIsa(), std::string("avx512"), std::string("avx2")}) {
    if (std::optional<HostTarget> target = TargetNamed(isa)) return *std::move(target);
  }
  return TargetNamed("generic").value_or(HostTarget{});
}

}  // namespace

std::optional<HostTarget> TargetNamed(absl::string_view isa) {
#ifdef __x86_64__
  if (isa == "generic") return HostTarget{.options = {"-march=x86-64"}};
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return std::nullopt;
  if (isa == "avx2")
    return HostTarget{
        .options = {"-march=x86-64-v3"}, .vector_bytes = 32, .has_int8_dot = HasAvxVnni()};
  if (isa != "avx512" || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return std::nullopt;
  HostTarget target{.options = {"-march=x86-64-v4"},
                    .vector_bytes = 64,
                    .vector_registers = 32,
                    .has_bf16_dot = __builtin_cpu_supports("avx512bf16") != 0,
                    .has_int8_dot = __builtin_cpu_supports("avx512vnni") != 0};
  if (__builtin_cpu_supports("avx512vbmi")) target.options.emplace_back("-mavx512vbmi");
  if (target.has_bf16_dot) target.options.emplace_back("-mavx512bf16");
  return target;
#else
  return isa == "generic" ? std::optional(HostTarget{.vector_registers = 32}) : std::nullopt;
#endif
}

DeviceInfo DescribeCpu() {
  const std::string name = ProcField("/proc/cpuinfo", "model name");
  const HostTarget target = ChosenTarget();
  return WithThreads(
      {.id = "cpu",
       .model = absl::StrCat(name.empty() ? Name(kHostArch) : name, " ("),
       .arch = kHostArch,
       .memory_bytes = HostMemoryBytes(),
       .cache_bytes = std::max<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), kLeastCacheBytes),
       .driver = "none",
       .compiler = absl::StrCat("prebuilt by c++ " __VERSION__ " for ", TargetText({})),
       .host = target},
      UsableThreads());
}

Inventory FindCpu() {
  Inventory inventory{.devices = {DescribeCpu()}};
  DeviceInfo& cpu = inventory.devices[0];
  if (!AllowedIsa().empty() && !TargetNamed(AllowedIsa())) {
    inventory.warnings.push_back(absl::StrCat("SKUD_CPU_ISA=", Quoted(AllowedIsa()),
                                              " is ignored: it must be avx512, avx2 or generic, "
                                              "and one that this CPU runs"));
  }
  if (const absl::StatusOr<HostCompiler> found = FindHostCompiler(cpu.host); found.ok()) {
    cpu.host.compiler = found->program;
    cpu.compiler = absl::StrCat(found->name, " for ", TargetText(cpu.host));
  } else {
    inventory.warnings.emplace_back(found.status().message());
  }
  return inventory;
}

DeviceInfo WithThreads(DeviceInfo cpu, int threads) {
  cpu.processors = threads;
  cpu.model = absl::StrCat(cpu.model.substr(0, cpu.model.rfind('(')), "(", threads, " threads)");
  return cpu;
}

int ThreadsIn(const std::string& model) {
  const std::string count = model.substr(model.rfind('(') + 1);
  int threads = 0;
  return absl::SimpleAtoi(absl::StripSuffix(count, " threads)"), &threads) ? threads : 0;
}

std::string WithoutThreads(const std::string& model) {
  return ThreadsIn(model) > 0 ? model.substr(0, model.rfind(" (")) : model;
}

std::optional<DeviceInfo> AsModel(const DeviceInfo& device, const std::string& model) {
  if (device.model == model) return device;
  const int threads = ThreadsIn(model);
  if (device.is_gpu() || threads < 1 || threads > AffinityThreads()) return std::nullopt;
  DeviceInfo other = WithThreads(device, threads);
  return other.model == model ? std::optional(other) : std::nullopt;
}

std::vector<std::string> AllModels(const DeviceInfo& own) {
  if (own.is_gpu()) return {own.model};
  std::vector<std::string> models;
  for (int threads = AffinityThreads(); threads > 0; --threads)
    models.push_back(WithThreads(own, threads).model);
  return models;
}

std::vector<std::string> ModelsOfSameDevice(const DeviceInfo& own, const std::string& model) {
  if (own.is_gpu()) return {};
  std::vector<std::string> models{own.model, WithThreads(own, AffinityThreads()).model};
  if (models[0] == models[1]) models.pop_back();
  std::erase(models, model);
  return models;
}

}  // namespace skud
