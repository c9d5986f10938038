#include "tuner/schedule/attempt.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tuner/search/race.h"
#include "tuner/search/search.h"
#include "tuner/verify/condemnations.h"
#include "tuner/worker/budget.h"

namespace skud {
namespace {

using End = Attempt::End;

Attempt Held() { return {End::kHeld, absl::AbortedError("another node is tuning it")}; }

// Whether other work or throttling would spoil a race on the device just now.
bool IsBusy(const DeviceInfo& device, TrialRunner& runner) {
  const absl::StatusOr<double> bandwidth = runner.MeasureBandwidth();
  return bandwidth.ok() && IsDisturbed({.is_gpu = device.is_gpu(),
                                        .bandwidth = *bandwidth,
                                        .best_bandwidth = runner.best_bandwidth(),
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

absl::StatusOr<Decision> Race(const Assignment& job, const AttemptParts& parts,
                              TrialRunner& runner) {
  const absl::Time start = SteadyNow();
  absl::StatusOr<Decision> decision =
      Search(job.task, {parts.runner.catalog, runner, parts.store, parts.peers},
             {parts.runner.options.budget, /*is_thorough=*/job.purpose == Purpose::kRemeasure,
              job.observer});
  if (absl::IsResourceExhausted(decision.status())) runner.EndWorker();
  if (!decision.ok()) return decision;
  const absl::Duration took = SteadyNow() - start;
  LogInfo(absl::StrFormat("tuned %s on %s in %.2f s: %s, %s%s", decision->problem,
                          parts.runner.pool.device().id, absl::ToDoubleSeconds(took),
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
    TrialRunner runner(parts.runner, job.context);
    const DeviceInfo& device = parts.runner.pool.device();
    const bool is_busy =
        (is_remeasuring || (!job.context.is_awaited && device.is_gpu())) && IsBusy(device, runner);
    absl::StatusOr<Decision> raced =
        is_busy ? absl::AbortedError("the device is busy") : Race(job, parts, runner);
    if (runner.has_yielded()) runner.EndWorker();
    if (is_busy || runner.has_yielded()) {
      if (is_remeasuring) return Attempt{End::kDecided, *known};
      return Attempt{End::kBusy, absl::AbortedError(raced.ok() ? "the device's memory is wanted"
                                                               : raced.status().message())};
    }
    SKUD_ASSIGN_OR_RETURN(decision, std::move(raced));
  }
  const Decision& measured = *decision;  // NOLINT(bugprone-unchecked-optional-access)
  if (is_remeasuring && measured.provisional)
    return Attempt{End::kDecided, *known, /*is_disturbed_again=*/true};
  SKUD_ASSIGN_OR_RETURN(const bool stands, parts.peers.Publish(measured, job.context.stop));
  if (stands) return Attempt{End::kDecided, measured};
  // A claim on a key that has a winner also lapses when a person forgets that.
  if (!known) job.unpublished = measured;
  return Held();
}

absl::StatusOr<Attempt> Decide(const Assignment& job, const AttemptParts& parts) {
  const auto look_up = [&] { return FindUsable(job.task, parts.runner.catalog, parts.store); };
  const bool is_held = parts.peers.Fetch(job.task, absl::InfiniteDuration());
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> known, look_up());
  if (std::optional<Attempt> done = WithoutARace(known, job.purpose)) return *std::move(done);
  if (is_held) return Held();
  if (const absl::Status cost = CheckAffordable(job.task, parts.runner.options); !cost.ok())
    return Attempt{End::kRefused, cost};

  if (!parts.peers.Claim(job.task, job.context.progress)) return Held();
  const absl::Cleanup release = [&] { parts.peers.Release(job.task); };
  SKUD_ASSIGN_OR_RETURN(known, look_up());
  if (std::optional<Attempt> done = WithoutARace(known, job.purpose)) return *std::move(done);
  return RaceAndPublish(job, parts, known);
}

}  // namespace

Attempt MakeAttempt(const Assignment& assignment, const AttemptParts& parts) {
  absl::StatusOr<Attempt> attempt = Decide(assignment, parts);
  if (attempt.ok()) return *std::move(attempt);
  if (!assignment.context.stop.stop_requested()) {
    LogWarning("could not tune ", ToString(assignment.task.call.problem), ": ",
               attempt.status().message());
  }
  return {End::kFailed, attempt.status()};
}

}  // namespace skud
