#include "runtime/team.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "runtime/cpu_limits.h"

namespace skud {
namespace {

ThreadPool& OwnPool() {
  static auto& pool = *new ThreadPool;
  return pool;
}

// After a fork, OpenMP would wait for ever for threads that are gone.
std::atomic<bool> is_forked = false;

// Where to look OpenMP's functions up. Python loads PyTorch out of the global scope.
void* OpenMpScope() {
  for (const char* name : {"libtorch_cpu.so", "libgomp.so.1", "libomp.so.5", "libiomp5.so"}) {
    if (void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return library;
  }
  return RTLD_DEFAULT;
}

template <typename Function>
bool Find(void* scope, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(scope, name));
  return function != nullptr;
}

}  // namespace

Team Team::Own(int threads) {
  OwnPool().Reserve(threads);
  Team team;
  team.size_ = threads;
  return team;
}

Team Team::OfThisProcess(int at_most) {
  const auto capped = [&](int threads) {
    return at_most > 0 ? std::min(threads, at_most) : threads;
  };
  void* const scope = OpenMpScope();
  Team team;
  int (*max_threads)() = nullptr;
  int (*processors)() = nullptr;
  if (!Find(scope, "GOMP_parallel", team.parallel_) ||
      !Find(scope, "omp_get_thread_num", team.thread_number_) ||
      !Find(scope, "omp_get_max_threads", max_threads) ||
      !Find(scope, "omp_get_num_procs", processors))
    return Own(capped(UsableThreads()));
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  // OpenMP knows the mask from before it bound this thread to one CPU, but it ignores quotas.
  const int threads = std::min(max_threads(), processors());
  team.size_ = capped(std::min(threads, QuotaThreads().value_or(threads)));
  return team;
}

void Team::Run(SharedWork work, void* context) const {
  if (!is_borrowed()) return OwnPool().Run(size_, work, context);
  if (is_forked) return work(context, 0);
  struct Region {
    const Team* team;
    SharedWork work;
    void* context;
  } region{this, work, context};
  // With all its threads, since libgomp ends those that a smaller region leaves out.
  parallel_(
      [](void* data) {
        const Region& given = *static_cast<const Region*>(data);
        const int member = given.team->thread_number_();
        if (member < given.team->size_) given.work(given.context, member);
      },
      &region, /*threads=*/0, /*flags=*/0);
}

}  // namespace skud
