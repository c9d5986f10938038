#include "tuner/attempt.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "core/log.h"
#include "core/status.h"
#include "core/text.h"
#include "tuner/budget.h"
#include "tuner/race.h"
#include "tuner/search.h"
#include "tuner/verdicts.h"

namespace skud {
namespace {

using End = Attempt::End;

Attempt Held() { return {End::kHeld, absl::AbortedError("another node is tuning it")}; }

// Whether other work or throttling would spoil a race on the device just now.
bool IsBusy(const DeviceInfo& device, Lab& lab) {
  const absl::StatusOr<double> bandwidth = lab.MeasureBandwidth();
  return bandwidth.ok() && IsDisturbed({.is_gpu = device.is_gpu(),
                                        .bandwidth = *bandwidth,
                                        .best_bandwidth = lab.best_bandwidth(),
                                        .peak_bandwidth = device.peak_bytes_per_s});
}

// Empty if the purpose calls for a race.
std::optional<Attempt> WithoutARace(const std::optional<Decision>& known, Purpose purpose) {
  if (!known && purpose == Purpose::kRemeasure)
    return Attempt{End::kMoot, absl::AbortedError("it was forgotten")};
  if (!known || purpose == Purpose::kForce) return std::nullopt;
  if (purpose == Purpose::kRemeasure && known->provisional) return std::nullopt;
  return Attempt{End::kDecided, *known};
}

absl::StatusOr<Decision> Race(const Assignment& job, const AttemptParts& parts, Lab& lab) {
  const absl::Time start = SteadyNow();
  absl::StatusOr<Decision> decision = Search(
      job.task, {parts.lab.catalog, lab, parts.store, parts.peers},
      {parts.lab.options.budget, /*is_thorough=*/job.purpose == Purpose::kRemeasure, job.line});
  if (absl::IsResourceExhausted(decision.status())) lab.Dismiss();
  if (!decision.ok()) return decision;
  const absl::Duration took = SteadyNow() - start;
  LogInfo(absl::StrFormat("tuned %s on %s in %.2f s: %s, %s%s", decision->problem,
                          parts.lab.workshop.device().id, absl::ToDoubleSeconds(took),
                          decision->variant.name(), FormatTime(decision->time_us),
                          decision->provisional ? ", provisional" : ""));
  parts.on_raced(took);
  return decision;
}

// With the key claimed.
absl::StatusOr<Attempt> RaceAndPublish(const Assignment& job, const AttemptParts& parts,
                                       const std::optional<Decision>& known) {
  std::optional<Decision> decision = std::exchange(job.unpublished, std::nullopt);
  const bool is_remeasuring = known && job.purpose == Purpose::kRemeasure;
  if (!decision) {
    Lab lab(parts.lab, job.duty);
    const DeviceInfo& device = parts.lab.workshop.device();
    const bool is_busy =
        (is_remeasuring || (!job.duty.is_awaited && device.is_gpu())) && IsBusy(device, lab);
    absl::StatusOr<Decision> raced =
        is_busy ? absl::AbortedError("the device is busy") : Race(job, parts, lab);
    if (lab.has_yielded()) lab.Dismiss();
    if (is_busy || lab.has_yielded()) {
      if (is_remeasuring) return Attempt{End::kDecided, *known};
      return Attempt{End::kBusy, absl::AbortedError(raced.ok() ? "the device's memory is wanted"
                                                               : raced.status().message())};
    }
    SKUD_ASSIGN_OR_RETURN(decision, std::move(raced));
  }
  const Decision& measured = *decision;  // NOLINT(bugprone-unchecked-optional-access)
  if (is_remeasuring && measured.provisional) return Attempt{End::kDecided, *known};
  SKUD_ASSIGN_OR_RETURN(const bool stands, parts.peers.Publish(measured, job.duty.stop));
  if (stands) return Attempt{End::kDecided, measured};
  // A claim on a key that has a winner also lapses when a person forgets that.
  if (!known) job.unpublished = measured;
  return Held();
}

absl::StatusOr<Attempt> Decide(const Assignment& job, const AttemptParts& parts) {
  const auto look_up = [&] { return FindUsable(job.task, parts.lab.catalog, parts.store); };
  const bool is_held = parts.peers.Fetch(job.task, absl::InfiniteDuration());
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> known, look_up());
  if (std::optional<Attempt> done = WithoutARace(known, job.purpose)) return *std::move(done);
  if (is_held) return Held();
  if (const absl::Status cost = CheckAffordable(job.task, parts.lab.options); !cost.ok())
    return Attempt{End::kRefused, cost};

  if (!parts.peers.Claim(job.task, job.duty.progress)) return Held();
  const absl::Cleanup release = [&] { parts.peers.Release(job.task); };
  SKUD_ASSIGN_OR_RETURN(known, look_up());
  if (std::optional<Attempt> done = WithoutARace(known, job.purpose)) return *std::move(done);
  return RaceAndPublish(job, parts, known);
}

}  // namespace

Attempt MakeAttempt(const Assignment& assignment, const AttemptParts& parts) {
  absl::StatusOr<Attempt> attempt = Decide(assignment, parts);
  if (attempt.ok()) return *std::move(attempt);
  if (!assignment.duty.stop.stop_requested()) {
    LogWarning("could not tune ", ToString(assignment.task.call.problem), ": ",
               attempt.status().message());
  }
  return {End::kFailed, attempt.status()};
}

}  // namespace skud
