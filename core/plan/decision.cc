#include "core/plan/decision.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"

namespace skud {

PlanSource Decision::source() const {
  if (is_pin()) return PlanSource::kPinned;
  return measured_here ? PlanSource::kCache : PlanSource::kFleet;
}

double Decision::BandwidthShare(double launch_us) const {
  if (launch_us <= 0 || bandwidth_bytes_per_s <= 0) return 0;
  return static_cast<double>(bytes_moved) / (launch_us * 1e-6) / bandwidth_bytes_per_s;
}

Decision AsPin(Decision raced, Variant variant) {
  const auto trial = std::ranges::find(raced.trials, variant.name(), &Trial::variant);
  raced.time_us = trial != raced.trials.end() ? trial->time_us : 0;
  raced.variant = std::move(variant);
  raced.environment = AnyEnvironment();
  raced.provisional = false;
  raced.measured_here = true;
  raced.tuned_at = absl::Now();
  raced.driver.clear();
  raced.fleet.clear();
  raced.fleet_revision = 0;
  return raced;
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
