#include "server/plan/builder.h"

#include "core/base/text.h"
#include "tuner/verify/condemnations.h"
#include "tuner/verify/verification.h"

namespace skud {
namespace {

// A kernel that calls for it is checked on each new shape up to this size, while that stays quick.
// The time is a TrialRunner's plain_time, which is a tenth of the reference's.
constexpr int64_t kMostBytesToCheckExactly = 256 << 20;
constexpr double kMostMicrosecondsToCheckExactly = 50'000;

ServedPlan Assembled(const Task& task, const Candidate& candidate, const Environment& environment,
                     Binaries binaries) {
  const Program& program = candidate.recipe.program;
  return ServedPlan{.plan = {.problem = ToString(task.call.problem),
                             .key = ToString(task.key),
                             .environment = environment,
                             .device = task.device.id,
                             .sku = candidate.sku,
                             .variant = candidate.name(),
                             .tensors = task.call.tensors,
                             .workspace_bytes = candidate.recipe.workspace_bytes,
                             .steps = program.steps,
                             .preparations = program.preparations},
                    .program = program,
                    .binaries = std::move(binaries),
                    .work = task.work(),
                    .runs_confined = task.precautions().runs_confined};
}

}  // namespace

// As the problem that was measured. A key does not fix all that is compiled in.
bool PlanBuilder::RunsTheSameBinaries(const Decision& decision, const Task& task,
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

absl::StatusOr<ServedPlan> PlanBuilder::OfDecision(const Task& task, const Decision& decision,
                                                   const Deadline& deadline) {
  const absl::StatusOr<Candidate> winner = catalog_.Find(task, decision.variant);
  if (!winner.ok()) return absl::FailedPreconditionError(winner.status().message());
  // A new driver calls for verifying again, not for tuning again, so a rolling upgrade changes no
  // plan. What came from elsewhere has no driver yet. A pin, or a decision of another environment,
  // says nothing of today's kernels.
  const bool is_current = decision.environment == catalog_.EnvironmentOf(task) &&
                          decision.key.structure == task.key.structure &&
                          RunsTheSameBinaries(decision, task, *winner);
  const bool is_verified = is_current && decision.driver == CheckedUnder(task);
  Checked checked = is_verified ? Checked::kKey : Checked::kNotAtAll;
  if (is_verified && decision.problem == ToString(task.call.problem))
    checked = Checked::kExactShape;
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, Serve(task, *winner, checked, deadline));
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

absl::StatusOr<ServedPlan> PlanBuilder::OfVariant(const Task& task, const Variant& variant,
                                                  const Deadline& deadline) {
  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task, variant));
  return Serve(task, candidate, Checked::kNotAtAll, deadline);
}

absl::StatusOr<ServedPlan> PlanBuilder::OfDefault(const Task& task, const Deadline& deadline) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, store_.Relatives(task.key));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates,
                        catalog_.Defaults(task, NearestWinner(task.keys(), relatives)));
  absl::StatusOr<ServedPlan> served;
  for (const Candidate& candidate : candidates) {
    served = Serve(task, candidate, task.is_empty() ? Checked::kExactShape : Checked::kNotAtAll,
                   deadline);
    if (!absl::IsFailedPrecondition(served.status())) break;
  }
  return served;
}

std::optional<ServedPlan> PlanBuilder::Like(const LaunchPlan& earlier, const Task& task) {
  const absl::StatusOr<Candidate> winner =
      catalog_.Find(task, ParseVariant(earlier.variant).value_or(Variant()));
  if (!winner.ok() || task.precautions().checks_each_shape) return std::nullopt;
  if (const std::lock_guard lock(mutex_); verified_.Find(VerificationOf(task, *winner)) == nullptr)
    return std::nullopt;
  std::optional<Binaries> binaries = binaries_.FindAll(winner->recipe.program);
  if (!binaries) return std::nullopt;
  ServedPlan served = Assembled(task, *winner, earlier.environment, *std::move(binaries));
  served.plan.source = earlier.source;
  served.plan.provisional = earlier.provisional;
  served.plan.time_us = earlier.time_us;
  served.plan.bandwidth_share = earlier.bandwidth_share;
  return served;
}

absl::StatusOr<ServedPlan> PlanBuilder::ForLibrary(const Task& task, ServedPlan served,
                                                   const std::string& library,
                                                   const Deadline& deadline) {
  SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(served.plan.variant));
  SKUD_ASSIGN_OR_RETURN(const Candidate chosen, catalog_.Find(task, variant));
  const std::string own = chosen.family->LibraryOf(task);
  if (own.empty() || own == library) return served;
  SKUD_ASSIGN_OR_RETURN(served, OfVariant(task, chosen.family->ForAnyLibrary(variant), deadline));
  served.plan.note = absl::StrCat("the daemon has ", own, ", so this is the first suggestion of ",
                                  Quoted(library));
  return served;
}

absl::Status PlanBuilder::Verify(const Task& task, const Candidate& candidate,
                                 const Deadline& deadline) {
  const Task witness = saved_ != nullptr ? saved_->WitnessFor(task, candidate, catalog_) : task;
  const absl::StatusOr<Trial> trial = Await(tuner_.Verify(witness, candidate), deadline.check);
  if (saved_ != nullptr && absl::IsNotFound(trial.status())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it needs a kernel that is not in ", saved_->path(), ", and ", trial.status().message()));
  }
  SKUD_RETURN_IF_ERROR(trial.status());
  return trial->outcome == Outcome::kTimed ? absl::OkStatus() : RejectionOf(*trial);
}

absl::Status PlanBuilder::CheckExactShape(const Task& task, const Candidate& candidate,
                                          const Deadline& deadline) {
  const std::string id = VerificationOf(task, candidate, Coverage::kExactShape);
  const std::string key = ToString(task.key) + task.op().sha256;
  std::unique_lock lock(mutex_);
  if (task.footprint_bytes() > kMostBytesToCheckExactly || verified_.Find(id) != nullptr ||
      dear_.Find(key) != nullptr)
    return absl::OkStatus();
  lock.unlock();
  const absl::StatusOr<Trial> trial =
      Await(tuner_.Verify(task, candidate, Coverage::kExactShape), deadline.check);
  if (!absl::IsResourceExhausted(trial.status())) SKUD_RETURN_IF_ERROR(trial.status());
  if (trial.ok() && trial->outcome != Outcome::kTimed) return RejectionOf(*trial);
  lock.lock();
  verified_.Put(id, true);
  if (!trial.ok() || trial->time_us > kMostMicrosecondsToCheckExactly) dear_.Put(key, true);
  return absl::OkStatus();
}

absl::StatusOr<ServedPlan> PlanBuilder::Serve(const Task& task, const Candidate& candidate,
                                              Checked checked, const Deadline& deadline) {
  const Program& program = candidate.recipe.program;
  const Environment environment = catalog_.EnvironmentOf(task);
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, catalog_, store_));
  SKUD_RETURN_IF_ERROR(condemned.Check(candidate.name()));

  const std::string id = VerificationOf(task, candidate);
  std::optional<Binaries> binaries = binaries_.FindAll(program);
  std::unique_lock lock(mutex_);
  if (!binaries || (checked == Checked::kNotAtAll && verified_.Find(id) == nullptr)) {
    lock.unlock();
    SKUD_RETURN_IF_ERROR(Verify(task, candidate, deadline));
    binaries = binaries_.FindAll(program);
    if (!binaries)
      return absl::InternalError(
          absl::StrCat("verifying ", candidate.name(), " built other binaries"));
    lock.lock();
  }
  verified_.Put(id, true);
  lock.unlock();
  if (task.precautions().checks_each_shape && checked != Checked::kExactShape)
    SKUD_RETURN_IF_ERROR(CheckExactShape(task, candidate, deadline));

  return Assembled(task, candidate, environment, *std::move(binaries));
}

}  // namespace skud
