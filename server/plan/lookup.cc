#include "server/plan/lookup.h"

#include <algorithm>

#include "core/base/status.h"
#include "server/plan/miss.h"

namespace skud {
namespace {

using Tuning = Situation::Tuning;

// How long a miss waits for the fleet's answer.
constexpr absl::Duration kReadThrough = absl::Milliseconds(500);

// A pin, a stored winner and one that another node has just put in its place.
constexpr size_t kMaxFailures = 3;

OnMiss OnMissIn(Mode mode, OnMiss asked) {
  if (mode == Mode::kTuning || asked == OnMiss::kFail) return asked;
  return mode == Mode::kFrozen ? OnMiss::kFail : OnMiss::kDefault;
}

}  // namespace

PlanLookup::PlanLookup(const Parts& parts, const PlanQuery& query, Task task,
                       std::optional<Variant> named)
    : parts_(&parts),
      task_(std::move(task)),
      named_(std::move(named)),
      library_(query.library),
      budget_(query.budget),
      is_forced_(query.force),
      situation_{.names_a_variant = named_.has_value(),
                 .must_measure = query.force,
                 .on_miss = query.force ? OnMiss::kWait
                                        : OnMissIn(parts.mode, task_.call.problem.on_miss.value_or(
                                                                   query.on_miss))},
      stored_(parts.stored, task_, /*any_environment=*/parts.mode != Mode::kTuning, named_) {}

absl::StatusOr<PlanLookup> PlanLookup::Begin(const Parts& parts, const PlanQuery& query, Task task,
                                             const Deadline& deadline) {
  if (task.is_empty()) return PlanLookup(parts, query, std::move(task), std::nullopt);
  if (query.force && parts.mode != Mode::kTuning)
    return absl::FailedPreconditionError("the daemon is frozen, and never tunes");
  std::optional<Variant> named;
  if (!query.variant.empty()) {
    SKUD_ASSIGN_OR_RETURN(named, ParseVariant(query.variant));
  }
  PlanLookup lookup(parts, query, std::move(task), std::move(named));
  SKUD_RETURN_IF_ERROR(lookup.stored_.Read(lookup.task_));
  SKUD_RETURN_IF_ERROR(lookup.MakeQuickMoves(deadline).status());
  return lookup;
}

absl::StatusOr<Answer> PlanLookup::Finish(const Deadline& deadline) && {
  if (task_.is_empty()) {
    SKUD_ASSIGN_OR_RETURN(ServedPlan served, parts_->builder.OfDefault(task_, deadline));
    return Answer{std::move(served)};
  }
  while (true) {
    SKUD_ASSIGN_OR_RETURN(const Move move, MakeQuickMoves(deadline));
    if (move == Move::kAwaitTuning) {
      SKUD_RETURN_IF_ERROR(AwaitTuning(deadline));
      continue;
    }
    const std::optional<Decision> stored =
        move == Move::kServePin ? stored_.pin() : stored_.winner();
    absl::StatusOr<ServedPlan> served =
        stored   ? parts_->builder.OfDecision(task_, *stored, deadline)
        : named_ ? parts_->builder.OfVariant(task_, *named_, deadline)
                 : ServeDefault(deadline);
    if (served.ok()) return Conclude(*std::move(served), stored, deadline);
    if (!stored || named_ || !absl::IsFailedPrecondition(served.status())) return served.status();
    SKUD_RETURN_IF_ERROR(SetAside(*stored, served.status()));
  }
}

absl::StatusOr<Move> PlanLookup::MakeQuickMoves(const Deadline& deadline) {
  while (true) {
    situation_.has_pin = stored_.pin().has_value();
    situation_.has_winner = stored_.winner().has_value();
    const Move move = NextMove(situation_);
    if (move == Move::kAskFleet) {
      SKUD_RETURN_IF_ERROR(AskFleet(deadline));
    } else if (move == Move::kQueueTuning) {
      QueueTuning();
    } else if (move == Move::kRefuse) {
      return Refuse();
    } else {
      return move;
    }
  }
}

absl::Status PlanLookup::AskFleet(const Deadline& deadline) {
  situation_.has_asked_fleet = true;
  // Only a caller who would otherwise fail waits long for a slow fleet. For the others, the tuning
  // asks it again.
  const absl::Time give_up = situation_.on_miss == OnMiss::kFail
                                 ? deadline.settle_at
                                 : std::min(deadline.settle_at, parts_->clock() + kReadThrough);
  return stored_.FetchAndRead(task_, [&] { return give_up - parts_->clock(); });
}

void PlanLookup::QueueTuning() {
  if (!std::exchange(situation_.must_measure, false)) NoteMiss();
  tuning_ = parts_->tuner.Tune(task_, purpose(), budget_);
  situation_.tuning = Tuning::kQueued;
}

absl::Status PlanLookup::Refuse() {
  constexpr size_t kMostShown = 500;  // So that the cause is not cut off.
  NoteMiss();
  std::string message = ToString(task_.call.problem).substr(0, kMostShown) + " is not tuned";
  if (parts_->mode != Mode::kTuning) absl::StrAppend(&message, ": the daemon is frozen");
  if (!note_.empty()) {
    absl::StrAppend(&message, ", and ", note_);
  } else if (parts_->mode != Mode::kTuning) {
    SKUD_ASSIGN_OR_RETURN(const std::string cause, CauseOfMiss(task_, parts_->stored.store));
    absl::StrAppend(&message, ", and ", cause);
  }
  if (const SavedPlans* const saved = parts_->builder.saved()) {
    for (const std::string& difference : saved->differences())
      absl::StrAppend(&message, ". ", difference);
  }
  return absl::NotFoundError(message);
}

absl::Status PlanLookup::AwaitTuning(const Deadline& deadline) {
  has_waited_ = true;
  situation_.tuning = Tuning::kOver;
  const absl::StatusOr<Decision> tuned = Await(std::exchange(tuning_, nullptr), [&] {
    const bool gives_up =
        parts_->clock() > deadline.settle_at && parts_->tuner.IsHeldElsewhere(task_);
    return gives_up ? absl::AbortedError("another node is tuning it") : deadline.check();
  });
  // After these the caller makes do with what there is. A person may also have pinned it meanwhile.
  if (!tuned.ok() && !absl::IsResourceExhausted(tuned.status()) && !absl::IsAborted(tuned.status()))
    return tuned.status();
  SKUD_RETURN_IF_ERROR(stored_.Read(task_));
  if (tuned.ok()) {
    stored_.set_winner(*tuned);
  } else {
    note_ = absl::StrCat("not tuned: ", tuned.status().message());
  }
  return absl::OkStatus();
}

absl::StatusOr<ServedPlan> PlanLookup::ServeDefault(const Deadline& deadline) {
  NoteMiss();
  absl::StatusOr<ServedPlan> served = parts_->builder.OfDefault(task_, deadline);
  if (situation_.tuning != Tuning::kNotAsked) return served;
  // It is queued last, so that it does not slow the default down.
  const absl::Status queued = parts_->mode == Mode::kTuning
                                  ? parts_->tuner.TuneLater(task_, purpose())
                                  : absl::FailedPreconditionError("the daemon is frozen");
  if (!queued.ok() && note_.empty()) note_ = absl::StrCat("not tuned: ", queued.message());
  return served;
}

absl::Status PlanLookup::SetAside(const Decision& failed, const absl::Status& why) {
  note_ =
      absl::StrCat(failed.is_pin() ? "the pin" : "the stored winner", " failed: ", why.message());
  SKUD_RETURN_IF_ERROR(stored_.SetAside(task_, failed, why));
  situation_.tuning = stored_.failures() < kMaxFailures ? Tuning::kNotAsked : Tuning::kOver;
  return absl::OkStatus();
}

absl::StatusOr<Answer> PlanLookup::Conclude(ServedPlan served, std::optional<Decision> decision,
                                            const Deadline& deadline) {
  served.plan.note = note_;
  if (has_waited_ && served.plan.source == PlanSource::kCache)
    served.plan.source = PlanSource::kTuned;
  if (served.plan.provisional && !named_ && parts_->mode == Mode::kTuning)
    parts_->tuner.TuneLater(task_, Purpose::kRemeasure).IgnoreError();

  if (!library_.empty()) {
    SKUD_ASSIGN_OR_RETURN(served,
                          parts_->builder.ForLibrary(task_, std::move(served), library_, deadline));
  }
  return Answer{std::move(served), std::move(decision), stored_.winner(), has_waited_};
}

Purpose PlanLookup::purpose() const {
  return is_forced_ || stored_.has_passed_over_winner() ? Purpose::kForce : Purpose::kDecide;
}

void PlanLookup::NoteMiss() {
  if (!std::exchange(has_missed_, true)) parts_->on_miss(task_);
}

}  // namespace skud
