#include "tests/emulation/block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

EmulatedThread skud_emulated_thread;

namespace skud::emulation {
namespace {

struct Fiber {
  ucontext_t context;
  bool finished;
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

Fiber& FiberOf(unsigned thread) {
  static std::vector<std::unique_ptr<Fiber>> fibers(1024);
  if (fibers[thread] == nullptr) fibers[thread] = std::make_unique_for_overwrite<Fiber>();
  return *fibers[thread];
}

void RunThread() {
  running.kernel->run(running.parameters);
  running.fiber->finished = true;
}

// Runs a thread to its next barrier, and says whether it finished instead.
bool Advance(unsigned thread, bool from_start) {
  Fiber& fiber = FiberOf(thread);
  if (from_start) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
    fiber.context.uc_link = &running.scheduler;
    makecontext(&fiber.context, RunThread, 0);
    fiber.finished = false;
  }
  skud_emulated_thread.thread.x = thread;
  running.fiber = &fiber;
  Switch(running.scheduler, fiber.context);
  running.fiber = nullptr;
  return fiber.finished;
}

void RunBlock(unsigned threads, bool backwards) {
  const auto nth = [&](unsigned n) { return backwards ? threads - 1 - n : n; };
  if (Advance(nth(0), /*from_start=*/true)) {
    // The first thread met no barrier, so the others need no fibers.
    for (unsigned n = 1; n < threads; ++n) {
      skud_emulated_thread.thread.x = nth(n);
      running.kernel->run(running.parameters);
    }
    return;
  }
  unsigned finished = 0;
  for (unsigned n = 1; n < threads; ++n) finished += Advance(nth(n), /*from_start=*/true) ? 1 : 0;
  while (finished == 0) {
    ++skud_emulated_thread.barriers;
    for (unsigned n = 0; n < threads; ++n)
      finished += Advance(nth(n), /*from_start=*/false) ? 1 : 0;
  }
  if (finished != threads) running.failed = true;
}

}  // namespace

bool RunGrid(const EmulatedKernel& kernel, void** parameters, unsigned blocks, unsigned threads,
             unsigned shared_bytes) {
  static bool backwards = false;
  std::vector<unsigned char> shared(
      shared_bytes);  // Exactly, so that the sanitizer guards its end.
  running = {&kernel, parameters};
  skud_emulated_thread = {.threads = {threads}, .blocks = {blocks}, .shared = shared.data()};
  backwards = !backwards;
  for (unsigned block = 0; block < blocks && !running.failed; ++block) {
    std::ranges::fill(shared, 0xCD);
    skud_emulated_thread.block.x = backwards ? blocks - 1 - block : block;
    RunBlock(threads, backwards != (block % 2 == 1));
  }
  return !running.failed;
}

}  // namespace skud::emulation

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __trap() { skud::emulation::running.failed = true; }

void __syncthreads() {
  using skud::emulation::running;
  if (running.fiber == nullptr) return __trap();
  skud::emulation::Switch(running.fiber->context, running.scheduler);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
