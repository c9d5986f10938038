#include "kernels/common/cpu/loop_family.h"

#include <algorithm>
#include <set>

namespace skud {
namespace {

// A thread takes some tens of microseconds to wake, in which one core moves about this much.
constexpr int64_t kLeastBytesPerThread = 256 << 10;

// No one's pin has more.
constexpr int kMostThreads = 4096;

bool IsSmall(const Tensor& tensor) { return tensor.view.elements() <= 1 << 19; }

std::vector<Offer> LoopOffers(const Task& task, const Loops& loops) {
  const int cores = task.device.processors;
  const int64_t useful =
      std::max<int64_t>(std::max(task.least_bytes(), loops.work_bytes) / kLeastBytesPerThread, 1);
  std::vector<Offer> offers;
  for (const int threads : std::set<int, std::greater<>>{1, std::min(cores, 4), cores}) {
    for (const int side : {0, 16, 64}) {
      if (side > 0 && !loops.best_side) continue;
      offers.push_back(
          {.variant = {"loop", {{"t", threads}, {"b", side}}},
           .prior = side == loops.best_side.value_or(0) ? Prior::kFavourite : Prior::kGood,
           .pruned = threads > useful ? "waking its threads takes longer than the work" : "",
           .plain = threads == 1 && side == 0});
    }
  }
  if (!task.device.has_host_kernels()) return offers;
  const bool is_quick = loops.is_quick.value_or(std::ranges::all_of(task.call.tensors, IsSmall));
  for (Offer& offer : offers) {
    offer.prior = Prior::kLastResort;
    offer.pruned = "the vector kernels are many times faster";
    offer.listed = !loops.changes_bits;
    offer.plain = offer.plain && (!offer.listed || is_quick);
  }
  return offers;
}

}  // namespace

VariantSpace LoopFamily::SpaceOf(const Task& task) const {
  // A pin holds for a caller with any number of threads.
  const auto is_legal = [this, &task](const Variant& variant) {
    const int threads = variant.Get("t");
    return threads >= 1 && threads <= kMostThreads &&
           std::ranges::any_of(LoopOffers(task, loops_of_(task)), [&](const Offer& offer) {
             return offer.variant.With("t", threads) == variant;
           });
  };
  return {LoopOffers(task, loops_of_(task)), is_legal};
}

Recipe LoopFamily::Build(const Task& task, const Variant& variant) const {
  const auto run = [keeps_form = task.computation, loops = loops_of_(task).run,
                    threads = std::min(variant.Get("t"), task.device.processors),
                    side = variant.Get("b")](void* const* pointers, Interrupt* interrupt) {
    loops({threads, interrupt}, side, pointers);
  };
  return {.program = {.slots = task.slots(), .prebuilt = run},
          .backend = Backend::kCpu,
          .guarantee = DeriveGuarantee(task.call.element, task.math(), {})};
}

}  // namespace skud
