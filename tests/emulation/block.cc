#include "tests/emulation/block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

EmulatedThread skud_emulated_thread;

namespace skud::emulation {
namespace {

// Why a thread gave way.
enum class Stop : uint8_t { kEnd, kBlockBarrier, kClusterBarrier };

struct Fiber {
  ucontext_t context;
  Stop stop;
  std::array<char, 96 << 10> stack;
};

struct Running {
  const EmulatedKernel* kernel = nullptr;
  void** parameters = nullptr;
  ucontext_t scheduler{};
  Fiber* fiber = nullptr;
  bool failed = false;
};

Running running;

// As swapcontext, which AddressSanitizer would make slow and complain of.
void Switch(ucontext_t& from, const ucontext_t& to) {
  volatile bool resumed = false;
  getcontext(&from);
  if (resumed) return;
  resumed = true;
  setcontext(&to);
}

void GiveWay(Stop why) {
  if (running.fiber == nullptr) return __trap();
  running.fiber->stop = why;
  Switch(running.fiber->context, running.scheduler);
}

EmulatedIndex Nth(unsigned n, EmulatedIndex extents) {
  return {n % extents.x, n / extents.x % extents.y, n / extents.x / extents.y};
}

void RunThread() {
  running.kernel->run(running.parameters);
  running.fiber->stop = Stop::kEnd;
}

class Block {
 public:
  // `rank` is its place in its cluster.
  Block(unsigned index, unsigned rank, unsigned shared_bytes, bool backwards)
      : index_(index), rank_(rank), backwards_(backwards), shared_(shared_bytes, 0xCD) {}

  // Until its end, or its cluster's barrier.
  Stop Run() {
    skud_emulated_thread.block = Nth(index_, skud_emulated_thread.blocks);
    skud_emulated_thread.shared = shared_.data();
    const unsigned threads = CountOf(skud_emulated_thread.threads);
    const auto nth = [&](unsigned n) { return backwards_ ? threads - 1 - n : n; };
    while (true) {
      const Stop stop = Advance(nth(0));
      for (unsigned n = 1; n < threads; ++n) {
        if (stop == Stop::kEnd && !has_begun_) {
          // The first thread met no barrier, so the others need no fibers.
          skud_emulated_thread.thread = Nth(nth(n), skud_emulated_thread.threads);
          running.kernel->run(running.parameters);
        } else if (Advance(nth(n)) != stop) {
          running.failed = true;
        }
      }
      has_begun_ = true;
      ++skud_emulated_thread.barriers;
      if (running.failed) return Stop::kEnd;
      if (stop != Stop::kBlockBarrier) return stop;
    }
  }

 private:
  Stop Advance(unsigned thread) const {
    static std::vector<std::unique_ptr<Fiber>> fibers(size_t{8} * 1024);
    std::unique_ptr<Fiber>& fiber = fibers.at(rank_ * size_t{1024} + thread);
    if (fiber == nullptr) fiber = std::make_unique_for_overwrite<Fiber>();
    if (!has_begun_) {
      getcontext(&fiber->context);
      fiber->context.uc_stack = {.ss_sp = fiber->stack.data(), .ss_size = fiber->stack.size()};
      fiber->context.uc_link = &running.scheduler;
      makecontext(&fiber->context, RunThread, 0);
    }
    skud_emulated_thread.thread = Nth(thread, skud_emulated_thread.threads);
    running.fiber = fiber.get();
    Switch(running.scheduler, fiber->context);
    running.fiber = nullptr;
    return fiber->stop;
  }

  unsigned index_;
  unsigned rank_;
  bool backwards_;
  bool has_begun_ = false;
  std::vector<unsigned char> shared_;  // Exactly, so that the sanitizer guards its end.
};

void RunCluster(std::vector<Block>& cluster) {
  for (Stop stop = Stop::kClusterBarrier; stop != Stop::kEnd && !running.failed;) {
    stop = cluster[0].Run();
    for (size_t rank = 1; rank < cluster.size(); ++rank) {
      if (cluster[rank].Run() != stop) running.failed = true;
    }
  }
}

}  // namespace

bool RunGrid(const EmulatedKernel& kernel, void** parameters, EmulatedIndex grid,
             EmulatedIndex block, unsigned shared_bytes) {
  static bool backwards = false;
  running = {&kernel, parameters};
  skud_emulated_thread = {.threads = block, .blocks = grid};
  const unsigned blocks = CountOf(grid);
  backwards = !backwards;
  std::vector<Block> cluster;
  for (unsigned n = 0; n < blocks && !running.failed; ++n) {
    cluster.emplace_back(backwards ? blocks - 1 - n : n, cluster.size(), shared_bytes,
                         backwards != (n % 2 == 1));
    if (cluster.size() < kernel.cluster_blocks) continue;
    RunCluster(cluster);
    cluster.clear();
  }
  return !running.failed && cluster.empty();
}

}  // namespace skud::emulation

void skud_emulated_sync_cluster() { GiveWay(skud::emulation::Stop::kClusterBarrier); }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __trap() { skud::emulation::running.failed = true; }

void __syncthreads() { GiveWay(skud::emulation::Stop::kBlockBarrier); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
