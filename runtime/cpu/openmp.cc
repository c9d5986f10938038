#include "runtime/cpu/openmp.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/base/file.h"
#include "core/base/text.h"

namespace skud {
namespace {

std::atomic<const OpenMp*> known = nullptr;

// Python loads PyTorch out of the global scope.
void* Scope() {
  for (const char* name : {"libtorch_cpu.so", "libgomp.so.1", "libomp.so.5", "libiomp5.so"}) {
    if (void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return library;
  }
  return RTLD_DEFAULT;
}

template <typename Function>
bool LookUp(void* scope, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(scope, name));
  return function != nullptr;
}

// PF_FORKNOEXEC, among the flags that proc(5) lists.
bool WasForkedWithoutExec() {
  const std::string stat = ReadFile("/proc/self/stat", 4096).value_or("");
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  return fields.size() < 7 || (ParseInteger(fields[6]).value_or(-1) & 0x40) != 0;
}

// Nothing is known of a fork that came before this code was loaded.
std::atomic<bool> has_its_threads = OpenMp::Find() == nullptr || !WasForkedWithoutExec();
thread_local bool child_will_have_them = true;

// The pool of the thread that forks is ended, so that each side starts one when it next needs it.
void BeforeFork() {
  constexpr int kSoftPause = 1;
  const OpenMp* const openmp = OpenMp::Find();
  child_will_have_them =
      has_its_threads &&
      (openmp == nullptr || (openmp->pause != nullptr && openmp->pause(kSoftPause) == 0));
}

[[maybe_unused]] const int kWatching =
    pthread_atfork(BeforeFork, nullptr, [] { has_its_threads = child_will_have_them; });

}  // namespace

const OpenMp* OpenMp::Find() {
  void* const scope = Scope();
  OpenMp found;
  // at::get_num_threads also gives a new thread the limit that was set on another.
  if (!LookUp(scope, "GOMP_parallel", found.parallel) ||
      !LookUp(scope, "omp_get_thread_num", found.thread_number) ||
      !LookUp(scope, "omp_get_num_procs", found.processors) ||
      !(LookUp(scope, "_ZN2at15get_num_threadsEv", found.limit) ||
        LookUp(scope, "omp_get_max_threads", found.limit)))
    return nullptr;
  LookUp(scope, "omp_pause_resource_all", found.pause);
  const OpenMp* const last = known;
  return last != nullptr && *last == found ? last : known = new OpenMp(found);
}

const OpenMp* OpenMp::Known() { return known; }

bool OpenMp::HasItsThreads() { return has_its_threads; }

}  // namespace skud
