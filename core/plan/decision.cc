#include "core/plan/decision.h"

#include <algorithm>
#include <utility>

namespace skud {

PlanSource Decision::source() const {
  if (is_pin()) return PlanSource::kPinned;
  return measured_here ? PlanSource::kCache : PlanSource::kFleet;
}

double Decision::BandwidthShare(double launch_us) const {
  if (launch_us <= 0 || bandwidth_bytes_per_s <= 0) return 0;
  return static_cast<double>(bytes_moved) / (launch_us * 1e-6) / bandwidth_bytes_per_s;
}

std::string PlaceOf(const Decision& decision) {
  return absl::StrCat(ToString(decision.key), "\n", decision.environment.kernels, "\n",
                      decision.environment.compiler);
}

std::optional<Variant> NearestWinner(std::span<const Key> keys,
                                     std::span<const Decision> relatives) {
  constexpr int kMaxDistance = 2;
  const auto distance = [&](const Decision& other) {
    return std::ranges::count(keys, other.key) > 0 ? -1 : Distance(keys.back(), other.key);
  };
  const auto nearest = std::ranges::min_element(relatives, {}, [&](const Decision& other) {
    return std::pair(distance(other), absl::UnixEpoch() - other.tuned_at);
  });
  if (nearest == relatives.end() || distance(*nearest) > kMaxDistance) return std::nullopt;
  return nearest->variant;
}

}  // namespace skud
