#include "server/planner.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/status.h"
#include "core/text.h"
#include "runtime/cpu_discovery.h"
#include "tuner/search.h"

namespace skud {
namespace {

// An unsettled plan is worked out afresh this often, which also keeps its tuning queued.
constexpr std::chrono::seconds kUnsettledMemoLife(1);

// How long a miss waits for the fleet's answer.
constexpr absl::Duration kReadThrough = absl::Milliseconds(500);

// A pin, a stored winner and one that another node has just put in its place.
constexpr int kMaxFailures = 3;

std::string MemoKey(const PlanQuery& query) {
  return absl::StrCat(static_cast<int>(query.on_miss), ",", query.threads, ",", query.device.size(),
                      ",", query.variant.size(), ",", query.library.size(), ",", query.device,
                      query.variant, query.library, query.problem);
}

size_t WeightOf(const ServedPlan& served) {
  return 2048 * (1 + served.plan.steps.size()) + 512 * served.plan.tensors.size() +
         2 * served.plan.problem.size();
}

}  // namespace

absl::StatusOr<const DeviceInfo*> Planner::FindDevice(absl::string_view name) const {
  std::string known;
  for (const DeviceInfo& device : parts_.devices) {
    if (name.empty() || absl::EqualsIgnoreCase(name, device.id) ||
        absl::EqualsIgnoreCase(name, device.uuid))
      return &device;
    absl::StrAppend(&known, " ", device.id);
  }
  return Invalid("unknown device ", Quoted(name), "; this daemon serves", known);
}

std::vector<Key> Planner::KindredKeys(const Key& key) const {
  std::vector<Key> keys{key};
  for (const DeviceInfo& device : parts_.devices) {
    if (!AsModel(device, key.device_model)) continue;
    for (const std::string& model : KindredModels(device, key.device_model))
      keys.emplace_back(key).device_model = model;
  }
  return keys;
}

absl::StatusOr<Task> Planner::Check(const PlanQuery& query) const {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, FindDevice(query.device));
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(query.problem));
  if (query.threads < 0) return Invalid("a plan cannot be for ", query.threads, " threads");
  const bool has_fewer =
      !device->is_gpu() && query.threads > 0 && query.threads < device->processors;
  SKUD_ASSIGN_OR_RETURN(
      Task task,
      MakeTask(std::move(problem), has_fewer ? WithThreads(*device, query.threads) : *device));
  if (query.variant.empty()) {
    SKUD_RETURN_IF_ERROR(parts_.catalog.Candidates(task, /*at_most=*/1).status());
  } else {
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(query.variant));
    SKUD_RETURN_IF_ERROR(parts_.catalog.Find(task, variant).status());
  }
  return task;
}

std::shared_ptr<const ServedPlan> Planner::Recall(const PlanQuery& query) {
  const std::string key = MemoKey(query);
  const std::lock_guard lock(mutex_);
  const Memo* memo = memos_.Find(key);
  const bool is_current = memo != nullptr && memo->generation == parts_.store.generation() &&
                          Clock::now() < memo->expires;
  return is_current ? memo->served : nullptr;
}

void Planner::ForgetAnswers() {
  const std::lock_guard lock(mutex_);
  memos_.Clear();
}

absl::StatusOr<std::shared_ptr<const ServedPlan>> Planner::Plan(const PlanQuery& query,
                                                                const Patience& patience) {
  if (auto recalled = Recall(query)) {
    Count(*recalled);
    const LaunchPlan& plan = recalled->plan;
    if (plan.source == PlanSource::kDefault && query.variant.empty() && plan.variant != kNothing)
      ++misses_;
    return recalled;
  }
  const uint64_t generation = parts_.store.generation();
  SKUD_ASSIGN_OR_RETURN(Ticket ticket, Begin(query, patience));
  SKUD_ASSIGN_OR_RETURN(ServedPlan finished, Finish(ticket, patience));
  auto served = std::make_shared<const ServedPlan>(std::move(finished));
  if (!ticket.has_waited) {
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

absl::Status Planner::LookUp(Ticket& ticket) const {
  for (const Key& key : ticket.keys) {
    SKUD_ASSIGN_OR_RETURN(ticket.pin, parts_.store.Find(key, AnyEnvironment()));
    if (ticket.pin) break;
  }
  SKUD_ASSIGN_OR_RETURN(ticket.decision, FindUsable(ticket.task, parts_.catalog, parts_.store));
  return frozen_ && !ticket.decision ? LookUpFrozen(ticket) : absl::OkStatus();
}

// The newest decision from any environment whose winner is still legal.
absl::Status Planner::LookUpFrozen(Ticket& ticket) const {
  for (const Key& key : ticket.keys) {
    SKUD_ASSIGN_OR_RETURN(Page page,
                          parts_.store.List({.key = ToString(key)}, {.with_trials = true}));
    std::erase_if(page.decisions, [&](const Decision& decision) {
      return decision.is_pin() || !parts_.catalog.Find(ticket.task, decision.variant).ok();
    });
    if (page.decisions.empty()) continue;
    ticket.decision = std::ranges::max(page.decisions, {}, &Decision::tuned_at);
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<Planner::Ticket> Planner::Begin(const PlanQuery& query, const Patience& patience) {
  Ticket ticket{.library = query.library};
  SKUD_ASSIGN_OR_RETURN(ticket.task, Check(query));
  const Task& task = ticket.task;
  if (task.is_empty()) return ticket;
  ticket.keys = KindredKeys(task.key);
  SKUD_RETURN_IF_ERROR(LookUp(ticket));
  if (!query.variant.empty()) {
    SKUD_ASSIGN_OR_RETURN(ticket.named, ParseVariant(query.variant));
    if (ticket.pin && ticket.pin->variant != ticket.named) ticket.pin.reset();
    if (ticket.decision && ticket.decision->variant != ticket.named) ticket.decision.reset();
    return ticket;
  }

  parts_.asked.Note(ToString(task.key), ToString(task.call.problem));
  if (query.force) {
    if (frozen_) return absl::FailedPreconditionError("the daemon is frozen, and never tunes");
    ticket.on_miss = OnMiss::kWait;
    ticket.decision.reset();
    ticket.tuning = parts_.tuner.Tune(task, Urgency::kForced);
    return ticket;
  }
  ticket.on_miss = frozen_ ? OnMiss::kFail : task.call.problem.on_miss.value_or(query.on_miss);
  if (!ticket.pin && !ticket.decision) {
    // Only a caller who would otherwise fail waits long for a slow fleet. For the others, the
    // tuning asks it again.
    const absl::Duration allowed =
        ticket.on_miss == OnMiss::kFail ? absl::InfiniteDuration() : kReadThrough;
    Task kindred = task;
    for (const Key& key : ticket.keys) {
      kindred.key = key;
      parts_.fleet.Fetch(kindred, std::min(allowed, patience.settle_at - absl::Now()));
    }
    SKUD_RETURN_IF_ERROR(LookUp(ticket));
  }
  if (ticket.pin) return ticket;
  if (!ticket.decision) SKUD_RETURN_IF_ERROR(Miss(ticket, /*force=*/false));
  if (ticket.decision && ticket.decision->provisional && !frozen_)
    parts_.tuner.Tune(task, Urgency::kLater);
  return ticket;
}

absl::Status Planner::Miss(Ticket& ticket, bool force) {
  if (!std::exchange(ticket.has_missed, true)) ++misses_;
  const Task& task = ticket.task;
  if (ticket.on_miss == OnMiss::kFail) {
    return absl::NotFoundError(absl::StrCat(ToString(task.call.problem), " is not tuned",
                                            frozen_ ? ", and the daemon is frozen" : ""));
  }
  if (ticket.on_miss == OnMiss::kWait) {
    ticket.tuning = parts_.tuner.Tune(task, force ? Urgency::kForced : Urgency::kWaited);
  } else {
    ticket.deferred = force ? Urgency::kForced : Urgency::kBackground;
  }
  return absl::OkStatus();
}

absl::StatusOr<ServedPlan> Planner::Finish(Ticket& ticket, const Patience& patience) {
  absl::StatusOr<ServedPlan> choice = Choose(ticket, patience);
  if (ticket.deferred) parts_.tuner.Tune(ticket.task, *ticket.deferred);
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, std::move(choice));
  if (!ticket.library.empty() && !ticket.task.is_empty()) {
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(served.plan.variant));
    SKUD_ASSIGN_OR_RETURN(const Candidate chosen, parts_.catalog.Find(ticket.task, variant));
    const std::string own = chosen.family->library();
    if (!own.empty() && own != ticket.library) {
      SKUD_ASSIGN_OR_RETURN(
          served, serving_.OfVariant(ticket.task, chosen.family->ForAnyLibrary(variant), patience));
      served.plan.note = absl::StrCat(
          "the daemon has ", own, ", so this is the first suggestion of ", Quoted(ticket.library));
    }
  }
  Count(served);
  return served;
}

// Gives the reason if the caller must make do with a default.
absl::StatusOr<std::string> Planner::AwaitTuning(Ticket& ticket, const Patience& patience) const {
  if (!ticket.tuning.valid()) return "";
  ticket.has_waited = true;
  const absl::StatusOr<Decision> tuned = Await(std::exchange(ticket.tuning, {}), [&] {
    const bool gives_up =
        absl::Now() > patience.settle_at && parts_.tuner.IsHeldElsewhere(ticket.task);
    return gives_up ? Tuning::HeldElsewhere() : patience.check();
  });
  if (absl::IsResourceExhausted(tuned.status()) || tuned.status() == Tuning::HeldElsewhere())
    return absl::StrCat("not tuned: ", tuned.status().message());
  SKUD_ASSIGN_OR_RETURN(ticket.decision, tuned);
  return "";
}

absl::StatusOr<ServedPlan> Planner::Choose(Ticket& ticket, const Patience& patience) {
  const Task& task = ticket.task;
  std::string note;
  for (int failures = 1;; ++failures) {
    SKUD_ASSIGN_OR_RETURN(const std::string why_not, AwaitTuning(ticket, patience));
    if (!why_not.empty()) note = why_not;
    std::optional<Decision>& stored = ticket.pin ? ticket.pin : ticket.decision;
    if (!stored) break;
    const Decision tried = *stored;
    absl::StatusOr<ServedPlan> served = serving_.OfDecision(task, tried, patience);
    if (served.ok()) {
      if (ticket.has_waited && tried.source() == PlanSource::kCache)
        served->plan.source = PlanSource::kTuned;
      served->plan.note = note;
      ticket.decision = tried;
    }
    if (!absl::IsFailedPrecondition(served.status()) || ticket.named) return served;

    note = absl::StrCat(tried.is_pin() ? "the pin" : "the stored winner",
                        " failed: ", served.status().message());
    parts_.fleet.NoteWrong(tried, served.status());
    stored.reset();
    if (ticket.decision || failures == kMaxFailures) continue;
    // One that is not condemned, such as one that does not build, would pass for a hit again.
    SKUD_ASSIGN_OR_RETURN(const auto still, FindUsable(task, parts_.catalog, parts_.store));
    SKUD_RETURN_IF_ERROR(InContext(note, Miss(ticket, still && still->variant == tried.variant)));
  }
  if (ticket.named) return serving_.OfVariant(task, *ticket.named, patience);
  SKUD_ASSIGN_OR_RETURN(ServedPlan served, serving_.OfDefault(task, patience));
  served.plan.note = note;
  return served;
}

void Planner::Count(const ServedPlan& served) {
  ++plans_[static_cast<int>(served.plan.source) - 1];
}

Planner::Counts Planner::counts() const {
  Counts counts{.misses = misses_};
  for (size_t i = 0; i < plans_.size(); ++i)
    counts.plans[static_cast<PlanSource>(i + 1)] = plans_[i];
  return counts;
}

}  // namespace skud
