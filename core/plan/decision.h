#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/plan/key.h"
#include "core/plan/variant.h"
#include "core/problem/names.h"

namespace skud {

// What became of one candidate.
enum class Outcome : uint8_t {
  kTimed = 1,    // It was right, and raced.
  kPruned = 2,   // It could not win, so it was not tried.
  kUnbuilt = 3,  // It did not compile or load.
  kWrong = 4,    // Its output was wrong, or it wrote outside it.
  kFaulted = 5,  // It killed its worker or the worker's CUDA context.
  kHung = 6,     // It missed its deadline.
};

template <>
inline constexpr std::array kNames<Outcome>{"timed", "pruned",  "unbuilt",
                                            "wrong", "faulted", "hung"};

struct Trial {
  std::string variant;
  Outcome outcome = Outcome::kTimed;
  double time_us = 0;  // Of one launch; 0 unless it was timed.
  double spread = 0;   // The samples' deviation, as a fraction of the time.
  int samples = 0;
  double error = 0;  // Against the f64 reference; or if it was wrong, against the plain variant.
  int64_t workspace_bytes = 0;
  std::string detail;  // Why it was pruned or rejected.

  // Whether the candidate is unsafe, and so is never tried again in this environment.
  bool is_condemning() const { return outcome >= Outcome::kWrong; }

  friend bool operator==(const Trial&, const Trial&) = default;
};

// A verdict that bars a variant from all the keys of a group, or from those of the scope that
// follows an @ in its name.
struct Condemnation {
  std::string group;
  Environment environment;
  std::string problem;  // The one that was being tuned or verified. Empty in format 2.
  Trial trial;
};

// The result of tuning one key; or a pin, which is an operator's choice for it.
struct Decision {
  Key key;
  Environment environment;
  std::string driver;   // The last one that the winner was verified under.
  std::string problem;  // The one that was measured.
  KernelSku sku;
  Variant variant;
  int64_t workspace_bytes = 0;
  double time_us = 0;
  double default_time_us = 0;        // Of the family's best guess, in the same race.
  int64_t bytes_moved = 0;           // The least that `problem` must read and write.
  double bandwidth_bytes_per_s = 0;  // Of a streaming copy on the same device.
  bool provisional = false;          // The race was disturbed; a clean one may replace it.
  absl::Time tuned_at;
  std::vector<Trial> trials;
  bool measured_here = true;   // And not adopted from the fleet, or imported.
  std::string fleet;           // The id of the fleet that is known to have it too, if any.
  int64_t fleet_revision = 0;  // Of the key's last change there, when that was last known.

  bool is_pin() const { return environment == AnyEnvironment(); }
  PlanSource source() const;

  // The share of the measured bandwidth that a launch of this duration reaches.
  double BandwidthShare(double launch_us) const;

  friend bool operator==(const Decision&, const Decision&) = default;
};

// A search that has not yet led to a decision.
struct OpenSearch {
  Key key;
  Environment environment;
  std::string problem;  // The one that its trials were timed on.
  std::vector<Trial> trials;

  friend bool operator==(const OpenSearch&, const OpenSearch&) = default;
};

// A pin of the variant. It keeps the key's race, to show what it costs.
Decision AsPin(Decision raced, Variant variant);

// Its key and environment as text, which sorts as listings do.
std::string PlaceOf(const Decision& decision);

// The best guess that other decisions of a key's group give: its own winner from another
// environment, or else that of the nearest key, if one is near enough to be alike. `keys`
// are those of one task.
std::optional<Variant> NearestWinner(std::span<const Key> keys,
                                     std::span<const Decision> relatives);

}  // namespace skud
