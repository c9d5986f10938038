#include "tuner/tuning.h"

#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/log.h"
#include "core/status.h"
#include "tuner/race.h"
#include "tuner/search.h"

namespace skud {
namespace {

// Whether other work or throttling would spoil a race on the device just now.
bool IsBusy(const DeviceInfo& device, Lab& lab) {
  const absl::StatusOr<double> bandwidth = lab.MeasureBandwidth();
  return bandwidth.ok() && IsDisturbed({.is_gpu = device.is_gpu(),
                                        .bandwidth = *bandwidth,
                                        .best_bandwidth = lab.best_bandwidth(),
                                        .peak_bandwidth = device.peak_bytes_per_s});
}

bool Suffices(const Decision& known, Urgency urgency) {
  return urgency != Urgency::kForced && !(urgency == Urgency::kLater && known.provisional);
}

// Makes a call to the peers. If they are slow, this thread verifies meanwhile, since callers wait
// for that and no other thread may use the lab.
template <typename Call>
auto WhileVerifying(const Tuning::Means& means, Call call) {
  auto answer = std::async(std::launch::async, call);
  while (answer.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    means.pause().IgnoreError();
  return answer.get();
}

}  // namespace

// Most keys are tuned in a second or so. The ceiling bounds the load of a fleet that waits for one.
std::chrono::milliseconds Tuning::PauseWhileHeld(int times_held) {
  return std::chrono::milliseconds(std::min(100 << std::min(times_held, 5), 2000));
}

absl::StatusOr<Decision> Tuning::Attempt(Urgency urgency, const Means& means) {
  const bool is_held =
      WhileVerifying(means, [&] { return means.peers.Fetch(task_, absl::InfiniteDuration()); });
  SKUD_ASSIGN_OR_RETURN(auto known, FindUsable(task_, means.catalog, means.store));
  if (known && Suffices(*known, urgency)) return *std::move(known);

  if (is_held || !WhileVerifying(means, [&] { return means.peers.Claim(task_); }))
    return HeldElsewhere();
  const absl::Cleanup release = [&] { means.peers.Release(task_); };
  SKUD_ASSIGN_OR_RETURN(known, FindUsable(task_, means.catalog, means.store));
  if (known && Suffices(*known, urgency)) return *std::move(known);

  const bool is_remeasuring = known && urgency == Urgency::kLater;
  if (!measured_) {
    if (is_remeasuring && IsBusy(means.device, means.lab)) return *std::move(known);
    // With no one waiting, a busy GPU is passed over once: the job comes back as a retry.
    if (urgency == Urgency::kBackground && means.device.is_gpu() && IsBusy(means.device, means.lab))
      return DeviceIsBusy();
    SKUD_ASSIGN_OR_RETURN(measured_, Measure(means));
  }
  const Decision& decision = *measured_;  // NOLINT(bugprone-unchecked-optional-access)
  // Only a clean race may replace a winner that is being served.
  if (is_remeasuring && decision.provisional) return *std::move(known);
  SKUD_ASSIGN_OR_RETURN(const bool stands,
                        WhileVerifying(means, [&] { return means.peers.Publish(decision); }));
  if (!stands) return HeldElsewhere();
  return decision;
}

absl::StatusOr<Decision> Tuning::Measure(const Means& means) const {
  const absl::Time start = absl::Now();
  absl::StatusOr<Decision> decision =
      Search(task_, means.catalog, means.lab, means.store, means.pause);
  if (!decision.ok()) {
    const absl::Status& status = decision.status();
    if (absl::IsResourceExhausted(status)) means.lab.Dismiss();
    if (!absl::IsCancelled(status))
      LogWarning("could not tune ", ToString(task_.call.problem), ": ", status.message());
    return status;
  }
  const absl::Duration took = absl::Now() - start;
  LogInfo(absl::StrFormat("tuned %s on %s in %.2f s: %s, %.4g us%s", decision->problem,
                          means.device.id, absl::ToDoubleSeconds(took), decision->variant.name(),
                          decision->time_us, decision->provisional ? ", provisional" : ""));
  means.on_raced(took);
  return decision;
}

}  // namespace skud
