#include "server/fleet/reconcile.h"

#include <utility>

namespace skud {
namespace {

bool IsMarked(const Decision& ours, const FleetRow& row) { return ours.fleet == row.fleet; }

// It was made without --fleet, or in another fleet, and stays the node's own.
bool IsOwnPin(const Decision& ours, const FleetRow& row) {
  return ours.is_pin() &&
         (ours.fleet.empty() || (!IsMarked(ours, row) && ours.fleet != row.predecessor));
}

// Only a record of its deletion that is newer than our copy shows that. A row that is merely
// missing has been lost.
bool WasForgotten(const Decision& ours, const FleetRow& row) {
  const bool was_shared = IsMarked(ours, row) || (ours.is_pin() && !IsOwnPin(ours, row));
  return was_shared && row.revision > ours.fleet_revision;
}

// Whether a restore or a failover has brought an older row back. Under a new id only a pin is worth
// insisting on.
bool IsNewer(const Decision& ours, const Decision& theirs, const FleetRow& row) {
  if (IsMarked(ours, row)) return ours.fleet_revision > row.revision;
  return ours.is_pin() && !IsOwnPin(ours, row) &&
         std::pair(ours.tuned_at, ours.fleet_revision) > std::pair(theirs.tuned_at, row.revision);
}

}  // namespace

Remedy Reconcile(const Decision* ours, const FleetRow& row) {
  if (ours == nullptr) return row.decision != nullptr ? Remedy::kAdopt : Remedy::kNone;
  if (!row.exists) {
    if (IsOwnPin(*ours, row)) return Remedy::kNone;
    return WasForgotten(*ours, row) ? Remedy::kDrop : Remedy::kOffer;
  }
  // A shared decision outlasts a bad row, but does not fight it.
  if (row.decision == nullptr)
    return IsMarked(*ours, row) || ours->is_pin() ? Remedy::kNone : Remedy::kOffer;

  const Decision& theirs = *row.decision;
  if (ours->variant == theirs.variant && ours->provisional == theirs.provisional)
    return IsMarked(*ours, row) && ours->fleet_revision == row.revision ? Remedy::kNone
                                                                        : Remedy::kMark;
  if (row.writable && IsNewer(*ours, theirs, row)) return Remedy::kOffer;
  const bool is_cleaner = !IsMarked(*ours, row) && theirs.provisional && !ours->provisional;
  return is_cleaner ? Remedy::kOffer : Remedy::kAdopt;
}

}  // namespace skud
