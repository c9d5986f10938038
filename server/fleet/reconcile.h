#pragma once

#include <cstdint>
#include <string>

#include "core/plan/decision.h"

// What a node does about one key in one environment, given what it and the fleet have. A decision
// that the fleet is known to have is *marked* with the fleet's id and the row's revision.

namespace skud {

struct FleetRow {
  std::string fleet;      // Its id.
  bool writable = false;  // By this node.
  int64_t revision = 0;   // Of the row's last change, which may have been its deletion.
  bool exists = false;
  const Decision* decision = nullptr;  // Null unless it exists and is of use.
  std::string predecessor;             // The id of the fleet whose place it took, if any.
};

enum class Remedy : uint8_t {
  kNone,
  kMark,   // They agree.
  kAdopt,  // The fleet's replaces the node's.
  kOffer,  // The node owes its own to the fleet.
  kDrop,   // It was forgotten there.
};

// `ours` is null if the node has none.
Remedy Reconcile(const Decision* ours, const FleetRow& row);

}  // namespace skud
