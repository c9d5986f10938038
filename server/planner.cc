#include "server/planner.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/status.h"
#include "core/text.h"
#include "kernels/cublas/cublas_family.h"
#include "tuner/search.h"

namespace skud {
namespace {

// An unsettled plan is worked out afresh this often, which also keeps its tuning queued.
constexpr std::chrono::seconds kUnsettledMemoLife(1);

template <typename T>
absl::StatusOr<T> Await(const std::shared_future<absl::StatusOr<T>>& future,
                        const Patience& patience) {
  while (future.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    SKUD_RETURN_IF_ERROR(patience());
  return future.get();
}

std::string MemoKey(const PlanQuery& query) {
  return absl::StrCat(static_cast<int>(query.on_miss), ",", query.device.size(), ",",
                      query.variant.size(), ",", query.library.size(), ",", query.device,
                      query.variant, query.library, query.problem);
}

size_t WeightOf(const ServedPlan& served) {
  return 2048 * (1 + served.plan.steps.size()) + 512 * served.plan.tensors.size() +
         2 * served.plan.problem.size();
}

// A variant that verification refuses. Its caller may well have another to try.
absl::Status Rejected(const Trial& trial) {
  return absl::FailedPreconditionError(absl::StrCat("variant ", trial.variant, " is rejected as ",
                                                    NameOf(trial.outcome), ": ", trial.detail));
}

}  // namespace

absl::StatusOr<const DeviceInfo*> Planner::FindDevice(absl::string_view name) const {
  std::string known;
  for (const DeviceInfo& device : devices_) {
    if (name.empty() || absl::EqualsIgnoreCase(name, device.id) ||
        absl::EqualsIgnoreCase(name, device.uuid))
      return &device;
    absl::StrAppend(&known, " ", device.id);
  }
  return Invalid("unknown device ", Quoted(name), "; this daemon serves", known);
}

absl::StatusOr<Task> Planner::Check(const PlanQuery& query) const {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, FindDevice(query.device));
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(query.problem));
  SKUD_ASSIGN_OR_RETURN(Task task, MakeTask(std::move(problem), *device));
  if (query.variant.empty()) {
    SKUD_RETURN_IF_ERROR(catalog_.Candidates(task, /*at_most=*/1).status());
  } else {
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(query.variant));
    SKUD_RETURN_IF_ERROR(catalog_.Find(task, variant).status());
  }
  return task;
}

std::shared_ptr<const ServedPlan> Planner::Recall(const PlanQuery& query) {
  const std::string key = MemoKey(query);
  const std::lock_guard lock(mutex_);
  const Memo* memo = memos_.Find(key);
  const bool is_current =
      memo != nullptr && memo->generation == store_.generation() && Clock::now() < memo->expires;
  return is_current ? memo->served : nullptr;
}

absl::StatusOr<std::shared_ptr<const ServedPlan>> Planner::Plan(const PlanQuery& query,
                                                                const Patience& patience) {
  if (auto recalled = Recall(query)) return recalled;
  const uint64_t generation = store_.generation();
  SKUD_ASSIGN_OR_RETURN(Ticket ticket, Begin(query));
  SKUD_ASSIGN_OR_RETURN(ServedPlan finished, Finish(ticket, patience));
  auto served = std::make_shared<const ServedPlan>(std::move(finished));
  if (!ticket.tuning.valid()) {
    const bool is_settled = ticket.named || (ticket.decision && !ticket.decision->provisional);
    std::string key = MemoKey(query);
    const size_t weight = key.size() + WeightOf(*served);
    const std::lock_guard lock(mutex_);
    memos_.Put(std::move(key),
               {served, generation,
                is_settled ? Clock::time_point::max() : Clock::now() + kUnsettledMemoLife},
               weight);
  }
  return served;
}

absl::StatusOr<Planner::Ticket> Planner::Begin(const PlanQuery& query) {
  Ticket ticket{.library = query.library};
  SKUD_ASSIGN_OR_RETURN(ticket.task, Check(query));
  const Task& task = ticket.task;
  if (task.is_empty()) return ticket;
  if (!query.force) {
    SKUD_ASSIGN_OR_RETURN(ticket.decision, FindUsable(task, catalog_, store_));
  }
  if (!query.variant.empty()) {
    SKUD_ASSIGN_OR_RETURN(ticket.named, ParseVariant(query.variant));
    if (ticket.decision && ticket.decision->variant != ticket.named) ticket.decision.reset();
    return ticket;
  }
  if (ticket.decision) {
    if (ticket.decision->provisional) tuner_.Tune(task, Tuner::Urgency::kLater);
    return ticket;
  }
  const OnMiss on_miss =
      query.force ? OnMiss::kWait : task.call.problem.on_miss.value_or(query.on_miss);
  if (on_miss == OnMiss::kFail)
    return absl::NotFoundError(absl::StrCat(ToString(task.call.problem), " is not tuned"));
  if (on_miss == OnMiss::kWait) {
    ticket.tuning =
        tuner_.Tune(task, query.force ? Tuner::Urgency::kForced : Tuner::Urgency::kWaited);
  } else {
    tuner_.Tune(task, Tuner::Urgency::kBackground);
  }
  return ticket;
}

absl::StatusOr<ServedPlan> Planner::Finish(Ticket& ticket, const Patience& patience) {
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, Choose(ticket, patience));
  if (ticket.library.empty() || served.plan.sku.backend != Backend::kCublas ||
      ticket.library == CublasVersion())
    return served;
  SKUD_ASSIGN_OR_RETURN(const Variant chosen, ParseVariant(served.plan.variant));
  SKUD_ASSIGN_OR_RETURN(const Candidate portable,
                        catalog_.Find(ticket.task, WithoutAlgorithm(chosen)));
  SKUD_ASSIGN_OR_RETURN(served, Serve(ticket.task, portable, /*is_verified=*/false, patience));
  served.plan.note = absl::StrCat("the daemon has ", CublasVersion(),
                                  ", so this is the first suggestion of ", Quoted(ticket.library));
  return served;
}

absl::StatusOr<ServedPlan> Planner::Choose(Ticket& ticket, const Patience& patience) {
  const Task& task = ticket.task;
  std::string note;
  if (ticket.tuning.valid()) {
    const absl::StatusOr<Decision> tuned = Await(ticket.tuning, patience);
    if (!tuned.ok() && !absl::IsResourceExhausted(tuned.status())) return tuned.status();
    if (tuned.ok()) ticket.decision = *tuned;
    if (!tuned.ok()) note = absl::StrCat("not tuned: ", tuned.status().message());
  }
  if (ticket.decision) {
    absl::StatusOr<ServedPlan> served = ServeDecision(task, *ticket.decision, patience);
    if (served.ok() && ticket.tuning.valid()) served->plan.source = PlanSource::kTuned;
    if (!absl::IsFailedPrecondition(served.status()) || ticket.named) return served;
    note = absl::StrCat("the stored winner failed: ", served.status().message());
    ticket.decision.reset();
    tuner_.Tune(task, Tuner::Urgency::kForced);
  }
  if (ticket.named) {
    SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task, *ticket.named));
    return Serve(task, candidate, /*is_verified=*/false, patience);
  }
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, ServeDefault(task, patience));
  served.plan.note = note;
  return served;
}

absl::StatusOr<ServedPlan> Planner::ServeDecision(const Task& task, Decision& decision,
                                                  const Patience& patience) {
  SKUD_ASSIGN_OR_RETURN(const Candidate winner, catalog_.Find(task, decision.variant));
  // A new driver calls for verifying again, not for tuning again, so a rolling upgrade changes no
  // plan.
  const bool is_same_driver = decision.driver == task.device.driver;
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, Serve(task, winner, is_same_driver, patience));
  if (!is_same_driver) {
    decision.driver = task.device.driver;
    SKUD_RETURN_IF_ERROR(store_.Put(decision));
  }
  served.plan.source = PlanSource::kCache;
  served.plan.provisional = decision.provisional;
  served.plan.time_us = decision.time_us;
  served.plan.bandwidth_share = decision.BandwidthShare(decision.time_us);
  return served;
}

absl::StatusOr<ServedPlan> Planner::ServeDefault(const Task& task, const Patience& patience) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, catalog_.Candidates(task));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, store_.Relatives(task.key));
  const std::optional<Variant> hint = NearestWinner(task.key, relatives);
  std::ranges::stable_partition(candidates,
                                [&](const Candidate& c) { return c.offer.variant == hint; });
  absl::StatusOr<ServedPlan> served;
  for (const Candidate& candidate : candidates) {
    served = Serve(task, candidate, /*is_verified=*/task.is_empty(), patience);
    if (!absl::IsFailedPrecondition(served.status())) break;
  }
  return served;
}

absl::StatusOr<ServedPlan> Planner::Serve(const Task& task, const Candidate& candidate,
                                          bool is_verified, const Patience& patience) {
  const Program& program = candidate.recipe.program;
  const Environment environment = catalog_.EnvironmentOf(task);
  SKUD_ASSIGN_OR_RETURN(const std::vector<Trial> condemned,
                        store_.Condemned(task.key, environment));
  if (const auto found = std::ranges::find(condemned, candidate.name(), &Trial::variant);
      found != condemned.end()) {
    return Rejected(*found);
  }

  const std::string id = VerificationOf(task, candidate);
  std::optional<Binaries> binaries = binaries_.FindAll(program.steps);
  std::unique_lock lock(mutex_);
  if (!binaries || !(is_verified || verified_.Find(id) != nullptr)) {
    lock.unlock();
    SKUD_ASSIGN_OR_RETURN(const Trial trial, Await(tuner_.Verify(task, candidate), patience));
    if (trial.outcome != Outcome::kTimed) return Rejected(trial);
    binaries = binaries_.FindAll(program.steps);
    if (!binaries)
      return absl::InternalError(
          absl::StrCat("verifying ", candidate.name(), " built other binaries"));
    lock.lock();
  }
  verified_.Put(id, true);
  lock.unlock();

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
                    .binaries = *std::move(binaries)};
}

}  // namespace skud
