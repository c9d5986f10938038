#pragma once

#include <cstdint>

#include "skud/plan_source.h"

// What the planner does next about a query.

namespace skud {

struct Situation {
  enum class Tuning : uint8_t { kNotAsked, kQueued, kOver };

  // Of the query.
  bool names_a_variant = false;
  bool must_measure = false;
  OnMiss on_miss = OnMiss::kDefault;

  // What is stored and has not failed. If a variant is named, only what agrees with that.
  bool has_pin = false;
  bool has_winner = false;

  bool has_asked_fleet = false;
  Tuning tuning = Tuning::kNotAsked;
};

enum class Move : uint8_t {
  kAskFleet,
  kQueueTuning,
  kAwaitTuning,
  kServePin,
  kServeWinner,
  kServeNamed,
  kServeDefault,
  kRefuse,
};

constexpr Move NextMove(const Situation& now) {
  using Tuning = Situation::Tuning;
  if (now.tuning == Tuning::kQueued) return Move::kAwaitTuning;
  if (now.tuning == Tuning::kNotAsked && now.must_measure) return Move::kQueueTuning;
  if (now.has_pin) return Move::kServePin;
  if (now.has_winner) return Move::kServeWinner;
  if (now.names_a_variant) return Move::kServeNamed;
  if (!now.has_asked_fleet) return Move::kAskFleet;
  if (now.on_miss == OnMiss::kFail) return Move::kRefuse;
  if (now.on_miss == OnMiss::kWait && now.tuning == Tuning::kNotAsked) return Move::kQueueTuning;
  return Move::kServeDefault;
}

}  // namespace skud
