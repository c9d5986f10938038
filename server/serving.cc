#include "server/serving.h"

#include "kernels/user/user_op.h"
#include "kernels/work.h"
#include "tuner/verdicts.h"
#include "tuner/verification.h"

namespace skud {
namespace {

// If so many configurations fail, finding one that works is a search's job.
constexpr size_t kMostUsersGuesses = 8;

// A user's kernel is checked on each new shape up to this size, while that stays quick. The time is
// a lab's plain_time, which is a tenth of the reference's.
constexpr int64_t kMostBytesToCheckExactly = 256 << 20;
constexpr double kMostMicrosecondsToCheckExactly = 50'000;

}  // namespace

// As the problem that was measured. A key does not fix all that is compiled in.
bool Serving::RunsTheSameBinaries(const Decision& decision, const Task& task,
                                  const Candidate& winner) const {
  if (decision.problem == ToString(task.call.problem)) return true;
  absl::StatusOr<Problem> problem = ParseProblem(decision.problem);
  const absl::StatusOr<Task> measured =
      problem.ok() ? MakeTaskLike(task, *std::move(problem)) : problem.status();
  const absl::StatusOr<Candidate> then =
      measured.ok() ? catalog_.Find(*measured, decision.variant) : measured.status();
  return then.ok() && winner.family->ScopeOf(*measured) == winner.family->ScopeOf(task) &&
         BinariesOf(then->recipe.program.steps) == BinariesOf(winner.recipe.program.steps);
}

absl::StatusOr<ServedPlan> Serving::OfDecision(const Task& task, const Decision& decision,
                                               const Patience& patience) {
  const absl::StatusOr<Candidate> winner = catalog_.Find(task, decision.variant);
  if (!winner.ok()) return absl::FailedPreconditionError(winner.status().message());
  // A new driver calls for verifying again, not for tuning again, so a rolling upgrade changes no
  // plan. What came from elsewhere has no driver yet. A pin, or a decision of another environment,
  // says nothing of today's kernels.
  const bool is_current = decision.environment == catalog_.EnvironmentOf(task) &&
                          RunsTheSameBinaries(decision, task, *winner);
  const bool is_verified = is_current && decision.driver == CheckedUnder(task);
  Checked checked = is_verified ? Checked::kKey : Checked::kNotAtAll;
  if (is_verified && decision.problem == ToString(task.call.problem))
    checked = Checked::kExactShape;
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, Serve(task, *winner, checked, patience));
  if (is_current && !is_verified) {
    SKUD_RETURN_IF_ERROR(
        store_.Amend(decision, [&](Decision& stored) { stored.driver = CheckedUnder(task); }));
  }
  served.plan.source = decision.source();
  served.plan.provisional = decision.provisional;
  served.plan.time_us = decision.time_us;
  served.plan.bandwidth_share = decision.BandwidthShare(decision.time_us);
  return served;
}

absl::StatusOr<ServedPlan> Serving::OfVariant(const Task& task, const Variant& variant,
                                              const Patience& patience) {
  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task, variant));
  return Serve(task, candidate, Checked::kNotAtAll, patience);
}

absl::StatusOr<ServedPlan> Serving::OfDefault(const Task& task, const Patience& patience) {
  SKUD_ASSIGN_OR_RETURN(
      std::vector<Candidate> candidates,
      catalog_.Candidates(task, task.call.user != nullptr ? kMostUsersGuesses : SIZE_MAX));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, store_.Relatives(task.key));
  catalog_.PutHintFirst(task, NearestWinner(task.keys(), relatives), candidates);
  absl::StatusOr<ServedPlan> served;
  for (const Candidate& candidate : candidates) {
    served = Serve(task, candidate, task.is_empty() ? Checked::kExactShape : Checked::kNotAtAll,
                   patience);
    if (!absl::IsFailedPrecondition(served.status())) break;
  }
  return served;
}

absl::Status Serving::CheckExactShape(const Task& task, const Candidate& candidate,
                                      const Patience& patience) {
  const std::string id = VerificationOf(task, candidate, Coverage::kExactShape);
  const std::string key = ToString(task.key) + task.call.user->sha256;
  std::unique_lock lock(mutex_);
  if (FootprintBytes(task) > kMostBytesToCheckExactly || verified_.Find(id) != nullptr ||
      dear_.Find(key) != nullptr)
    return absl::OkStatus();
  lock.unlock();
  const absl::StatusOr<Trial> trial =
      Await(tuner_.Verify(task, candidate, Coverage::kExactShape), patience.check);
  if (!absl::IsResourceExhausted(trial.status())) SKUD_RETURN_IF_ERROR(trial.status());
  if (trial.ok() && trial->outcome != Outcome::kTimed) return RejectionOf(*trial);
  lock.lock();
  verified_.Put(id, true);
  if (!trial.ok() || trial->time_us > kMostMicrosecondsToCheckExactly) dear_.Put(key, true);
  return absl::OkStatus();
}

absl::StatusOr<ServedPlan> Serving::Serve(const Task& task, const Candidate& candidate,
                                          Checked checked, const Patience& patience) {
  const Program& program = candidate.recipe.program;
  const Environment environment = catalog_.EnvironmentOf(task);
  SKUD_ASSIGN_OR_RETURN(const Verdicts verdicts, Verdicts::For(task, catalog_, store_));
  SKUD_RETURN_IF_ERROR(verdicts.Check(candidate.name()));

  const std::string id = VerificationOf(task, candidate);
  std::optional<Binaries> binaries = binaries_.FindAll(program.steps);
  std::unique_lock lock(mutex_);
  if (!binaries || (checked == Checked::kNotAtAll && verified_.Find(id) == nullptr)) {
    lock.unlock();
    SKUD_ASSIGN_OR_RETURN(const Trial trial, Await(tuner_.Verify(task, candidate), patience.check));
    if (trial.outcome != Outcome::kTimed) return RejectionOf(trial);
    binaries = binaries_.FindAll(program.steps);
    if (!binaries)
      return absl::InternalError(
          absl::StrCat("verifying ", candidate.name(), " built other binaries"));
    lock.lock();
  }
  verified_.Put(id, true);
  lock.unlock();
  if (task.call.user != nullptr && checked != Checked::kExactShape)
    SKUD_RETURN_IF_ERROR(CheckExactShape(task, candidate, patience));

  return ServedPlan{.plan = {.problem = ToString(task.call.problem),
                             .key = ToString(task.key),
                             .environment = environment,
                             .device = task.device.id,
                             .sku = candidate.sku,
                             .variant = candidate.name(),
                             .tensors = task.call.tensors,
                             .workspace_bytes = candidate.recipe.workspace_bytes,
                             .steps = program.steps},
                    .program = program,
                    .binaries = *std::move(binaries),
                    .work = WorkOf(task)};
}

}  // namespace skud
