#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/search/race.h"
#include "tuner/search/search.h"

namespace skud {

// One key's race, and the decision that it builds up. Each variant has a trial before it enters,
// and one that fails a check or a sample is rejected and leaves.
class Contest {
 public:
  // The references must outlive it. Past `budget` of the runner's time, one sample of a variant
  // will do. A round of the race that is still open after `round_time` is too close to matter.
  Contest(const Task& task, const SearchParts& parts, absl::Duration budget,
          absl::Duration round_time);

  std::vector<Trial>& trials() { return decision_.trials; }
  Trial& TrialOf(const std::string& variant);
  const std::vector<Entrant>& entrants() const { return entrants_; }

  // The best of these guesses that is still in the race is the default.
  void set_guesses(std::vector<std::string> guesses) { guesses_ = std::move(guesses); }

  // It must be prepared.
  absl::Status CheckAndEnter(const std::string& variant);

  // Call it once, before the first race.
  absl::Status MeasureBandwidth();

  // Samples the entrants until the leader is clear.
  absl::Status Race() { return Sample(NextRound); }

  // Whether the leader is so near the speed of memory that no other can win by more than a tie.
  bool IsAtTheLimit();

  // Settles close calls, and puts leaders through the harder checks until one passes. `refill` is
  // called after each that fails. Internal if none is left.
  absl::StatusOr<Decision> Finish(const std::function<absl::Status()>& refill);

 private:
  absl::StatusOr<bool> Note(const Trial& result);
  void MarkDefault();
  absl::Status Sample(std::vector<size_t> (*next_round)(std::span<const Entrant>));
  absl::Status Settle();

  const Task& task_;
  const Catalog& catalog_;
  TrialRunner& runner_;
  Store& store_;
  const absl::Duration budget_;
  const absl::Duration round_time_;
  Decision decision_;
  std::vector<std::string> guesses_;
  std::vector<Entrant> entrants_;
};

// A GPU's times are steady enough, and a long search's finalists dear enough, for rounds this long.
inline constexpr absl::Duration kLongRound = absl::Seconds(2);

}  // namespace skud
