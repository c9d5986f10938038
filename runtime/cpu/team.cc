#include "runtime/cpu/team.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <memory>

#include "runtime/cpu/limits.h"

namespace skud {
namespace {

constinit ThreadPool pool;

[[maybe_unused]] const int kWatchingForks =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

// A quota seldom changes, and reading it takes several files. A forked child may call this, so it
// has no lock.
int RecentQuota() {
  using std::chrono::steady_clock;
  static constinit std::atomic<int> threads = 0;
  static constinit std::atomic<steady_clock::time_point> due{};
  if (const auto now = steady_clock::now(); now >= due.load()) {
    threads = QuotaThreads().value_or(INT_MAX);
    due = now + std::chrono::seconds(1);
  }
  return threads;
}

}  // namespace

Team Team::Own(int threads) {
  pool.Reserve(threads);
  Team team;
  team.size_ = threads;
  return team;
}

Team Team::OfThisProcess(int at_most) {
  const auto capped = [&](int threads) {
    return at_most > 0 ? std::min(threads, at_most) : threads;
  };
  Team team;
  team.openmp_ = OpenMp::Find();
  if (team.openmp_ == nullptr) return Own(capped(UsableThreads()));
  // OpenMP knows the mask from before it bound this thread to one CPU, but it ignores quotas.
  const int threads = std::min(team.openmp_->limit(), team.openmp_->processors());
  team.size_ = capped(std::min(threads, RecentQuota()));
  return team;
}

Team Team::Now() const {
  Team now = *this;
  if (openmp_ != nullptr && size_ > 1) now.size_ = std::min(size_, openmp_->limit());
  return now;
}

void Team::Run(SharedWork work, void* context) const {
  if (!is_borrowed()) {
    pool.Reserve(size_);
    return pool.Run(size_, work, context);
  }
  struct Region {
    const Team* team;
    SharedWork work;
    void* context;
  } region{this, work, context};
  // With all its threads, since libgomp ends those that a smaller region leaves out.
  openmp_->parallel(
      [](void* data) {
        const Region& given = *static_cast<const Region*>(data);
        const int member = given.team->openmp_->thread_number();
        if (member < given.team->size_) given.work(given.context, member);
      },
      &region, /*threads=*/0, /*flags=*/0);
}

}  // namespace skud
