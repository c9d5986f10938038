#include "server/inquiry.h"

#include <algorithm>

#include "core/text.h"
#include "runtime/cpu_discovery.h"
#include "tuner/verdicts.h"

namespace skud {
namespace {

using Tuning = Situation::Tuning;

// How long a miss waits for the fleet's answer.
constexpr absl::Duration kReadThrough = absl::Milliseconds(500);

// A pin, a stored winner and one that another node has just put in its place.
constexpr size_t kMaxFailures = 3;

std::vector<Key> KindredKeys(const Task& task, const std::vector<DeviceInfo>& devices) {
  std::vector<Key> keys = task.keys();
  for (const DeviceInfo& device : devices) {
    if (!AsModel(device, task.key.device_model)) continue;
    for (const std::string& model : KindredModels(device, task.key.device_model)) {
      for (const Key& key : task.keys()) keys.emplace_back(key).device_model = model;
    }
  }
  return keys;
}

OnMiss OnMissIn(Mode mode, OnMiss asked) {
  if (mode == Mode::kTuning || asked == OnMiss::kFail) return asked;
  return mode == Mode::kFrozen ? OnMiss::kFail : OnMiss::kDefault;
}

}  // namespace

absl::StatusOr<Inquiry> Inquiry::Begin(const Parts& parts, const PlanQuery& query, Task task,
                                       const Patience& patience) {
  Inquiry inquiry(parts, std::move(task));
  if (inquiry.task_.is_empty()) return inquiry;
  if (query.force && parts.mode != Mode::kTuning)
    return absl::FailedPreconditionError("the daemon is frozen, and never tunes");
  if (!query.variant.empty()) {
    SKUD_ASSIGN_OR_RETURN(inquiry.named_, ParseVariant(query.variant));
  }
  const OnMiss asked = inquiry.task_.call.problem.on_miss.value_or(query.on_miss);
  inquiry.situation_ = {.names_a_variant = inquiry.named_.has_value(),
                        .must_measure = query.force,
                        .on_miss = query.force ? OnMiss::kWait : OnMissIn(parts.mode, asked)};
  inquiry.purpose_ = query.force ? Purpose::kForce : Purpose::kDecide;
  inquiry.library_ = query.library;
  inquiry.budget_ = query.budget;
  inquiry.keys_ = KindredKeys(inquiry.task_, parts.devices);
  SKUD_RETURN_IF_ERROR(inquiry.LookUp());
  SKUD_RETURN_IF_ERROR(inquiry.MakeQuickMoves(patience).status());
  return inquiry;
}

// Gives the first move that is not quick.
absl::StatusOr<Move> Inquiry::MakeQuickMoves(const Patience& patience) {
  while (true) {
    situation_.has_pin = pin_.has_value();
    situation_.has_winner = winner_.has_value();
    const Move move = NextMove(situation_);
    if (move == Move::kAskFleet) {
      SKUD_RETURN_IF_ERROR(AskFleet(patience));
    } else if (move == Move::kQueueTuning) {
      if (!std::exchange(situation_.must_measure, false)) NoteMiss();
      tuning_ = parts_->tuner.Tune(task_, purpose_, budget_);
      situation_.tuning = Tuning::kQueued;
    } else if (move == Move::kRefuse) {
      NoteMiss();
      return absl::NotFoundError(absl::StrCat(
          note_, note_.empty() ? "" : ": ", ToString(task_.call.problem), " is not tuned",
          parts_->mode == Mode::kFrozen
              ? ", and the daemon is frozen; import a plan set that has it, or start the daemon "
                "with --serve-defaults"
              : ""));
    } else {
      return move;
    }
  }
}

absl::StatusOr<Answer> Inquiry::Finish(const Patience& patience) && {
  if (task_.is_empty()) {
    SKUD_ASSIGN_OR_RETURN(ServedPlan served, parts_->serving.OfDefault(task_, patience));
    return Answer{std::move(served)};
  }
  while (true) {
    SKUD_ASSIGN_OR_RETURN(const Move move, MakeQuickMoves(patience));
    if (move == Move::kAwaitTuning) {
      SKUD_RETURN_IF_ERROR(AwaitTuning(patience));
      continue;
    }
    const std::optional<Decision> stored = move == Move::kServePin ? pin_ : winner_;
    absl::StatusOr<ServedPlan> served =
        stored   ? parts_->serving.OfDecision(task_, *stored, patience)
        : named_ ? parts_->serving.OfVariant(task_, *named_, patience)
                 : ServeDefault(patience);
    if (served.ok()) return Conclude(*std::move(served), stored, patience);
    if (!stored || named_ || !absl::IsFailedPrecondition(served.status())) return served.status();
    SKUD_RETURN_IF_ERROR(SetAside(*stored, served.status()));
  }
}

bool Inquiry::WillDo(const Decision& decision) const {
  return decision.variant == named_.value_or(decision.variant) &&
         std::ranges::none_of(failed_, [&](const Decision& failed) {
           return failed.variant == decision.variant && PlaceOf(failed) == PlaceOf(decision);
         });
}

absl::Status Inquiry::LookUp() {
  for (const Key& key : keys_) {
    SKUD_ASSIGN_OR_RETURN(pin_, parts_->store.Find(key, AnyEnvironment()));
    if (pin_) break;
  }
  if (pin_ && !WillDo(*pin_)) pin_.reset();
  SKUD_ASSIGN_OR_RETURN(winner_, FindUsable(task_, parts_->catalog, parts_->store));
  if (winner_ && !WillDo(*winner_)) {
    winner_.reset();
    // One that is not condemned, such as one that does not build, would pass for a hit again.
    purpose_ = Purpose::kForce;
  }
  if (winner_ || parts_->mode == Mode::kTuning) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(winner_, FindInAnyEnvironment());
  return absl::OkStatus();
}

// The newest decision whose winner is still legal.
absl::StatusOr<std::optional<Decision>> Inquiry::FindInAnyEnvironment() const {
  for (const Key& key : keys_) {
    SKUD_ASSIGN_OR_RETURN(Page page,
                          parts_->store.List({.key = ToString(key)}, {.with_trials = true}));
    std::erase_if(page.decisions, [&](const Decision& decision) {
      return decision.is_pin() || !WillDo(decision) ||
             !parts_->catalog.Find(task_, decision.variant).ok();
    });
    if (!page.decisions.empty()) return std::ranges::max(page.decisions, {}, &Decision::tuned_at);
  }
  return std::nullopt;
}

absl::Status Inquiry::AskFleet(const Patience& patience) {
  situation_.has_asked_fleet = true;
  if (parts_->fleet.state() == FleetLink::State::kOff) return absl::OkStatus();
  // Only a caller who would otherwise fail waits long for a slow fleet. For the others, the tuning
  // asks it again.
  const absl::Time give_up = situation_.on_miss == OnMiss::kFail
                                 ? patience.settle_at
                                 : std::min(patience.settle_at, parts_->clock() + kReadThrough);
  Task kindred = task_;
  for (const Key& key : keys_) {
    kindred.key = key;
    parts_->fleet.Fetch(kindred, give_up - parts_->clock());
  }
  return LookUp();
}

absl::Status Inquiry::AwaitTuning(const Patience& patience) {
  has_waited_ = true;
  situation_.tuning = Tuning::kOver;
  const absl::StatusOr<Decision> tuned = Await(std::exchange(tuning_, nullptr), [&] {
    const bool gives_up =
        parts_->clock() > patience.settle_at && parts_->tuner.IsHeldElsewhere(task_);
    return gives_up ? absl::AbortedError("another node is tuning it") : patience.check();
  });
  // After these the caller makes do with what there is. A person may also have pinned it meanwhile.
  if (!tuned.ok() && !absl::IsResourceExhausted(tuned.status()) && !absl::IsAborted(tuned.status()))
    return tuned.status();
  SKUD_RETURN_IF_ERROR(LookUp());
  if (tuned.ok()) {
    winner_ = *tuned;
  } else {
    note_ = absl::StrCat("not tuned: ", tuned.status().message());
  }
  return absl::OkStatus();
}

absl::Status Inquiry::SetAside(const Decision& failed, const absl::Status& why) {
  note_ =
      absl::StrCat(failed.is_pin() ? "the pin" : "the stored winner", " failed: ", why.message());
  parts_->fleet.NoteWrong(failed, why);
  failed_.push_back(failed);
  situation_.tuning = failed_.size() < kMaxFailures ? Tuning::kNotAsked : Tuning::kOver;
  return LookUp();
}

absl::StatusOr<ServedPlan> Inquiry::ServeDefault(const Patience& patience) {
  NoteMiss();
  absl::StatusOr<ServedPlan> served = parts_->serving.OfDefault(task_, patience);
  if (situation_.tuning != Tuning::kNotAsked) return served;
  // It is queued last, so that it does not slow the default down.
  const absl::Status queued = parts_->mode == Mode::kTuning
                                  ? parts_->tuner.TuneLater(task_, purpose_)
                                  : absl::FailedPreconditionError("the daemon is frozen");
  if (!queued.ok() && note_.empty()) note_ = absl::StrCat("not tuned: ", queued.message());
  return served;
}

absl::StatusOr<Answer> Inquiry::Conclude(ServedPlan served, std::optional<Decision> decision,
                                         const Patience& patience) {
  served.plan.note = note_;
  if (has_waited_ && served.plan.source == PlanSource::kCache)
    served.plan.source = PlanSource::kTuned;
  if (served.plan.provisional && !named_ && parts_->mode == Mode::kTuning)
    parts_->tuner.TuneLater(task_, Purpose::kRemeasure).IgnoreError();

  if (!library_.empty()) {
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(served.plan.variant));
    SKUD_ASSIGN_OR_RETURN(const Candidate chosen, parts_->catalog.Find(task_, variant));
    if (const std::string own = chosen.family->LibraryOf(task_); !own.empty() && own != library_) {
      SKUD_ASSIGN_OR_RETURN(served, parts_->serving.OfVariant(
                                        task_, chosen.family->ForAnyLibrary(variant), patience));
      served.plan.note = absl::StrCat("the daemon has ", own,
                                      ", so this is the first suggestion of ", Quoted(library_));
    }
  }
  return Answer{std::move(served), std::move(decision), std::move(winner_), has_waited_};
}

void Inquiry::NoteMiss() {
  if (!std::exchange(has_missed_, true)) parts_->on_miss(task_);
}

}  // namespace skud
