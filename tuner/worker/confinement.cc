#include "tuner/worker/confinement.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "absl/strings/match.h"
#include "core/base/file.h"
#include "runtime/cpu/device.h"

namespace skud {
namespace {

// How the settings that pass begin. They are named, and not matched by a vendor's prefix, where
// that vendor also has keys and tokens.
constexpr absl::string_view kPassed[] = {
    // Where programs, headers and libraries are found.
    "PATH=", "HOME=", "TMPDIR=", "LD_LIBRARY_PATH=", "LD_PRELOAD=", "LIBRARY_PATH=", "CPATH=",
    "CPLUS_INCLUDE_PATH=", "COMPILER_PATH=", "GCC_EXEC_PREFIX=", "CONDA_PREFIX=", "VIRTUAL_ENV=",
    // The driver, its libraries and its tools.
    "CUDA_", "CUBLAS", "NVIDIA_TF32_OVERRIDE=", "NVIDIA_VISIBLE_DEVICES=", "NV_SANITIZER_",
    // Our own, and those of our test builds.
    "SKUD_CXX=", "SKUD_CPU_ISA=", "SKUD_CUDA_PATH=", "SKUD_EMULATED_",
    "SKUD_SABOTEURS=", "ASAN_OPTIONS=", "LSAN_OPTIONS=", "TSAN_OPTIONS=", "UBSAN_OPTIONS="};

}  // namespace

std::vector<std::string> SettingsForWorkers() {
  std::vector<std::string> settings;
  for (char** each = environ; *each != nullptr; ++each) {
    const auto begins_it = [&](absl::string_view start) { return absl::StartsWith(*each, start); };
    if (std::ranges::any_of(kPassed, begins_it)) settings.emplace_back(*each);
  }
  return settings;
}

// One that is stuck in a kernel would never see its socket close. Crashing is part of its job.
void EndWithTheParent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
}

// A limit on address space would stop CUDA, which reserves terabytes of that.
void Confine(int64_t bytes) {
  const Descriptor nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
  const int64_t held = std::strtoll(ProcField("/proc/self/status", "VmData").c_str(), nullptr, 10)
                       << 10;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_cur, held + bytes);
  setrlimit(RLIMIT_DATA, &limit);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

// Linux may first share the time out among sessions, so that has its own setting. /proc/stat counts
// a process as nice only by its nice value.
void DropToIdlePriority() {
  std::ofstream("/proc/self/autogroup") << 19;
  setpriority(PRIO_PROCESS, 0, 19);
  const sched_param none{};
  sched_setscheduler(0, SCHED_IDLE, &none);
}

}  // namespace skud
