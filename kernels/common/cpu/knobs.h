#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/family/family.h"

// How the CPU's families list their variants: as every combination of a few choices. All but the
// GEMM tiles' sizes are arguments, so a key's variants share one binary. These knobs are common:
//   g  the KiB that a task moves, or 0 to do all on one thread
//   s  1 for streaming stores, which go around the caches
//   p  how many bytes ahead to prefetch

namespace skud {

// One value of a parameter. A variant is no likelier to win than its least likely choice.
struct Choice {
  int value = 0;
  Prior prior = Prior::kFavourite;
  std::string pruned;
};

struct Knob {
  const char* name;
  std::vector<Choice> choices;
};

// A variant with more than one choice that is no favourite is an outsider.
std::vector<Offer> Combinations(const char* family, const std::vector<Knob>& knobs);

// Marks the likeliest as plain.
void ChoosePlain(std::vector<Offer>& offers);

// Lowers them all to at most this promise, or with a reason prunes them.
void Demote(std::vector<Offer>& offers, Prior prior, const std::string& pruned = "");

// The common knobs. `work_bytes` is what the task would move in the time that
// it takes.
Knob GrainKnob(const Task& task, int64_t work_bytes);
Knob GrainKnob(const Task& task);
Knob StreamKnob(const Task& task);
Knob PrefetchKnob(const Task& task, int likeliest = 2048);

// For a fold that has this many `tasks` if no row is cut.
Knob PartsKnob(const Task& task, bool is_fixed, int64_t tasks,
               absl::FunctionRef<int64_t(int parts)> part_length);

}  // namespace skud
