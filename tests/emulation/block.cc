#include "tests/emulation/block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "tests/emulation/copies.h"
#include "tests/emulation/warp.h"

EmulatedThread skud_emulated_thread;

namespace skud::emulation {
namespace {

// Why a thread gave way.
enum class Stop : uint8_t { kNew, kReady, kSpinning, kWarp, kBlockBarrier, kClusterBarrier, kEnd };

// For __builtin_setjmp, which makes no system call, and which AddressSanitizer leaves alone.
using Place = std::array<void*, 5>;

struct Fiber {
  Place place;
  Stop stop;
  EmulatedInstruction instruction;
  EmulatedLane* lane;
  std::array<char, 96 << 10> stack;
};

struct Running {
  const EmulatedKernel* kernel = nullptr;
  void** parameters = nullptr;
  Place scheduler{};
  Fiber* fiber = nullptr;
  unsigned thread = 0;
  Copies* copies = nullptr;
  uint64_t events = 0;  // That may end a spin.
  bool failed = false;
};

Running running;

[[gnu::noinline]] void Resume(Place& place) { __builtin_longjmp(place.data(), 1); }

[[gnu::noinline]] void GiveWay(Stop why) {
  if (running.fiber == nullptr) return __trap();
  running.fiber->stop = why;
  if (__builtin_setjmp(running.fiber->place.data()) == 0) Resume(running.scheduler);
}

void RunThread() {
  running.kernel->run(running.parameters);
  GiveWay(Stop::kEnd);
}

[[gnu::noinline]] void Start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&context, RunThread, 0);
  setcontext(&context);
}

// Until it gives way.
[[gnu::noinline]] void Continue(Fiber& fiber) {
  running.fiber = &fiber;
  if (__builtin_setjmp(running.scheduler.data()) == 0)
    fiber.stop == Stop::kNew ? Start(fiber) : Resume(fiber.place);
  running.fiber = nullptr;
}

EmulatedIndex Nth(unsigned n, EmulatedIndex extents) {
  return {n % extents.x, n / extents.x % extents.y, n / extents.x / extents.y};
}

class Block {
 public:
  // `rank` is its place in its cluster.
  Block(unsigned index, unsigned rank, unsigned shared_bytes, bool backwards)
      : index_(index), backwards_(backwards), shared_(shared_bytes, 0xCD) {
    static std::vector<std::unique_ptr<Fiber>> all(size_t{8} * 1024);
    fibers_ = std::span(all).subspan(rank * size_t{1024}, CountOf(skud_emulated_thread.threads));
    for (std::unique_ptr<Fiber>& fiber : fibers_) {
      if (fiber == nullptr) fiber = std::make_unique_for_overwrite<Fiber>();
      fiber->stop = Stop::kNew;
    }
  }

  // Until its end, or its cluster's barrier. Each warp goes as far as it can before the next moves.
  Stop Run() {
    skud_emulated_thread.block = Nth(index_, skud_emulated_thread.blocks);
    skud_emulated_thread.shared = shared_.data();
    running.copies = &copies_;
    if (RunsWithoutFibers()) return Stop::kEnd;
    const size_t warps = (fibers_.size() + 31) / 32;
    while (!running.failed) {
      const uint64_t events = running.events;
      for (size_t n = 0; n < warps; ++n) RunWarp(InOrder(n, warps));
      const Stop stop = fibers_[0]->stop;
      if (stop < Stop::kBlockBarrier || !AreAllAt(fibers_, stop)) {
        running.failed |= running.events == events;
        continue;
      }
      for (const auto& fiber : fibers_) fiber->stop = Stop::kReady;
      if (stop != Stop::kBlockBarrier) return stop;
    }
    return Stop::kEnd;
  }

 private:
  using Fibers = std::span<std::unique_ptr<Fiber>>;

  static bool AreAllAt(Fibers fibers, Stop stop) {
    return std::ranges::all_of(fibers, [&](const auto& fiber) { return fiber->stop == stop; });
  }

  size_t InOrder(size_t n, size_t count) const { return backwards_ ? count - 1 - n : n; }

  static void Select(size_t thread) {
    running.thread = static_cast<unsigned>(thread);
    skud_emulated_thread.thread = Nth(running.thread, skud_emulated_thread.threads);
  }

  // If the first thread waits for no other, the rest need no fibers.
  bool RunsWithoutFibers() {
    Fiber& first = *fibers_[InOrder(0, fibers_.size())];
    if (first.stop != Stop::kNew) return false;
    Select(InOrder(0, fibers_.size()));
    Continue(first);
    for (size_t n = 1; first.stop == Stop::kEnd && n < fibers_.size(); ++n) {
      Select(InOrder(n, fibers_.size()));
      running.kernel->run(running.parameters);
    }
    return first.stop == Stop::kEnd;
  }

  void RunWarp(size_t warp) {
    const Fibers lanes =
        fibers_.subspan(32 * warp, std::min<size_t>(32, fibers_.size() - 32 * warp));
    while (!running.failed) {
      for (size_t n = 0; n < lanes.size(); ++n) {
        const size_t lane = InOrder(n, lanes.size());
        Select(32 * warp + lane);
        if (lanes[lane]->stop <= Stop::kSpinning) Continue(*lanes[lane]);
      }
      if (lanes.size() < 32 || !AreAllAt(lanes, Stop::kWarp)) return;
      Warp all;
      for (size_t lane = 0; lane < 32; ++lane) {
        running.failed |= lanes[lane]->instruction != lanes[0]->instruction;
        lanes[lane]->stop = Stop::kReady;
        all[lane] = lanes[lane]->lane;
      }
      if (!running.failed) RunOnWarp(lanes[0]->instruction, all);
    }
  }

  unsigned index_;
  bool backwards_;
  Fibers fibers_;
  Copies copies_;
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

using skud::emulation::running;
using skud::emulation::Stop;

void skud_emulated_sync_cluster() { GiveWay(Stop::kClusterBarrier); }

void skud_emulated_warp(EmulatedInstruction instruction, EmulatedLane* lane) {
  if (running.fiber != nullptr) {
    running.fiber->instruction = instruction;
    running.fiber->lane = lane;
  }
  GiveWay(Stop::kWarp);
}

void skud_emulated_copy(void* to, const void* bytes) {
  running.copies->Begin(running.thread, to, bytes);
}
void skud_emulated_commit_copies() { running.copies->Commit(running.thread); }
void skud_emulated_await_copies(int groups_left) {
  running.copies->Await(running.thread, groups_left);
}
void skud_emulated_set_up(void* barrier, unsigned arrivals) {
  running.copies->SetUp(barrier, arrivals);
}

void skud_emulated_arrive(void* barrier, bool after_copies) {
  running.copies->Arrive(running.thread, barrier, after_copies);
  ++running.events;
}

bool skud_emulated_has_ended(void* barrier, unsigned parity) {
  if (running.copies->HasEnded(barrier, parity)) return true;
  GiveWay(Stop::kSpinning);
  return false;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __trap() { running.failed = true; }

void __syncthreads() { GiveWay(Stop::kBlockBarrier); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
