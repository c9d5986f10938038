#include "kernels/common/cpu/knobs.h"

#include <algorithm>

namespace skud {
namespace {

// Handing work to another thread costs about a microsecond, in which one moves this much in its
// cache.
constexpr int64_t kLeastToShare = 16 << 10;
constexpr int64_t kLikelyToShare = 128 << 10;
constexpr int64_t kMostForOneThread = 1 << 20;

auto Rank(const Offer& offer) { return std::pair(!offer.pruned.empty(), offer.prior); }

}  // namespace

std::vector<Offer> Combinations(const char* family, const std::vector<Knob>& knobs) {
  size_t count = 1;
  for (const Knob& knob : knobs) count *= knob.choices.size();
  std::vector<Offer> offers(count, {.variant = {family}, .prior = Prior::kFavourite});
  for (size_t i = 0; i < count; ++i) {
    Offer& offer = offers[i];
    offer.variant.parameters.reserve(knobs.size());
    size_t period = count;
    for (const Knob& knob : knobs) {
      period /= knob.choices.size();
      const Choice& choice = knob.choices[i / period % knob.choices.size()];
      offer.variant.parameters.emplace_back(knob.name, choice.value);
      const bool are_both_doubtful = std::min(offer.prior, choice.prior) > Prior::kFavourite;
      offer.prior = are_both_doubtful ? Prior::kOutsider : std::max(offer.prior, choice.prior);
      if (offer.pruned.empty()) offer.pruned = choice.pruned;
    }
  }
  return offers;
}

void ChoosePlain(std::vector<Offer>& offers) {
  std::ranges::min_element(offers, {}, Rank)->plain = true;
}

void Demote(std::vector<Offer>& offers, Prior prior, const std::string& pruned) {
  for (Offer& offer : offers) {
    offer.prior = offer.prior == Prior::kFavourite ? prior : Prior::kOutsider;
    if (!pruned.empty()) offer.pruned = pruned;
  }
}

Knob GrainKnob(const Task& task, int64_t work_bytes) {
  Choice alone{0};
  Choice shared{16};
  (work_bytes < kLikelyToShare ? shared : alone).prior = Prior::kGood;
  if (task.device.processors == 1 && work_bytes > kMostForOneThread) {
    alone.pruned = "it could not be interrupted";
  } else if (task.device.processors == 1) {
    alone.prior = Prior::kFavourite;
    shared.pruned = "there is only one thread";
  } else if (work_bytes < kLeastToShare) {
    shared.pruned = "handing out the tasks takes longer than the work";
  } else if (work_bytes > kMostForOneThread) {
    alone.pruned = "it would leave the other threads idle";
  }
  return {"g", {shared, alone}};
}

Knob GrainKnob(const Task& task) { return GrainKnob(task, task.least_bytes()); }

Knob StreamKnob(const Task& task) {
  if (task.stays_in_cache())
    return {"s", {{0}, {1, Prior::kGood, "the next op would have to read its output from memory"}}};
  return {"s", {{1}, {0, Prior::kGood}}};
}

Knob PrefetchKnob(const Task& task, int likeliest) {
  const char* pruned = task.stays_in_cache() ? "its operands are in the cache" : "";
  return {
      "p",
      {{likeliest}, {likeliest / 4, Prior::kGood, pruned}, {likeliest * 4, Prior::kGood, pruned}}};
}

Knob PartsKnob(const Task& task, bool is_fixed, int64_t tasks,
               absl::FunctionRef<int64_t(int parts)> part_length) {
  constexpr int kMostParts = 64;
  if (is_fixed) return {"k", {{task.call.is_batch_invariant() ? 1 : kMostParts}}};
  const int threads = task.device.processors;
  const bool is_short = tasks < threads;
  Knob knob{"k", {{1, is_short ? Prior::kGood : Prior::kFavourite}}};
  int64_t last_length = part_length(1);
  for (const int parts : {8, kMostParts}) {
    const int64_t length = part_length(parts);
    Choice& choice =
        knob.choices.emplace_back(Choice{parts, is_short ? Prior::kFavourite : Prior::kGood});
    if (length == last_length) choice.pruned = "its rows cannot be cut any finer";
    if (threads == 1 || tasks * (parts / 8) >= 8 * threads)
      choice.pruned = "the threads have enough rows";
    last_length = length;
  }
  if (!knob.choices[1].pruned.empty()) knob.choices[0].prior = Prior::kFavourite;
  return knob;
}

}  // namespace skud
