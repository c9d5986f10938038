#include "server/function/functions.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/function.h"
#include "runtime/cpu/discovery.h"
#include "tuner/search/guided_search.h"

namespace skud {
namespace {

constexpr auto kPollForAWinner = std::chrono::milliseconds(100);

const Trial* TrialNamed(const std::vector<Trial>& trials, const std::string& variant) {
  const auto found = std::ranges::find(trials, variant, &Trial::variant);
  return found != trials.end() ? &*found : nullptr;
}

// The first guess that has not ended two processes.
absl::StatusOr<Point> DefaultOf(const FunctionQuery& query, const std::vector<Trial>& condemned) {
  for (const Point& point : query.configurations.guesses) {
    if (TrialNamed(condemned, query.configurations.space.VariantAt(point).name()) == nullptr)
      return point;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "each configuration of ", query.key.op_name,
      " has crashed or hung twice; to try them again, run skuctl forget ", query.problem));
}

absl::StatusOr<FunctionAnswer> DefaultAnswer(const FunctionQuery& query,
                                             const std::vector<Trial>& condemned,
                                             std::string note) {
  SKUD_ASSIGN_OR_RETURN(const Point point, DefaultOf(query, condemned));
  return FunctionAnswer{{.key = query.key,
                         .environment = query.environment,
                         .problem = query.problem,
                         .sku = FunctionSku(query.key),
                         .variant = query.configurations.space.VariantAt(point)},
                        PlanSource::kDefault,
                        std::move(note)};
}

// A disturbed race replaces no winner that is still right. Either way the key is settled, so that
// the other nodes, which wait for this race, do not each run their own.
Decision AfterTwoRaces(const Decision& first, Decision second) {
  if (!std::exchange(second.provisional, false)) return second;
  const Trial* const again = TrialNamed(second.trials, first.variant.name());
  if (again == nullptr || again->outcome != Outcome::kTimed) return second;
  second.variant = first.variant;
  second.time_us = again->time_us;
  return second;
}

}  // namespace

int64_t Functions::running() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(turns_);
}

absl::StatusOr<Functions::Known> Functions::Read(const FunctionQuery& query) const {
  Known known;
  SKUD_ASSIGN_OR_RETURN(known.condemned, store_.Condemned(query.key, query.environment));
  std::vector<Key> keys{query.key};
  if (mode_ != Mode::kTuning && query.key.arch < Arch::kSm75) {
    for (const std::string& model : AllModels(cpu_))
      keys.emplace_back(query.key).device_model = model;
  }
  const auto find = [&](const Environment& environment) -> absl::StatusOr<std::optional<Decision>> {
    const Space& space = query.configurations.space;
    for (const Key& key : keys) {
      SKUD_ASSIGN_OR_RETURN(std::optional<Decision> found, store_.Find(key, environment));
      const std::optional<Point> point = found ? space.Find(found->variant) : std::nullopt;
      if (!found || !point) continue;
      found->variant = space.VariantAt(*point);  // With its names in the caller's order.
      if (TrialNamed(known.condemned, found->variant.name()) == nullptr) return found;
    }
    return std::nullopt;
  };
  SKUD_ASSIGN_OR_RETURN(known.pin, find(AnyEnvironment()));
  SKUD_ASSIGN_OR_RETURN(const std::optional<Decision> winner, find(query.environment));
  if (!known.pin) {
    if (!winner) return known;
    known.answer = {*winner, winner->source()};
    known.is_settled = !winner->provisional || mode_ != Mode::kTuning || !query.can_try ||
                       absl::Now() < winner->tuned_at + retry_delay_;
    return known;
  }
  // A pin holds through upgrades, so where it can be checked in this environment, it must be.
  const Trial* const trial =
      winner ? TrialNamed(winner->trials, known.pin->variant.name()) : nullptr;
  if (winner && trial != nullptr && trial->outcome != Outcome::kTimed) {
    known.answer = {*winner, winner->source(),
                    absl::StrCat("its pin, ", trial->variant, ", was rejected: ", trial->detail)};
  } else if (trial != nullptr || mode_ != Mode::kTuning ||
             (winner && winner->variant == known.pin->variant)) {
    known.answer = {*known.pin, PlanSource::kPinned};
  }
  known.is_settled = known.answer.has_value();
  return known;
}

absl::StatusOr<FunctionAnswer> Functions::Miss(const FunctionQuery& query,
                                               const Known& known) const {
  if (mode_ == Mode::kTuning) return DefaultAnswer(query, known.condemned, "");
  SKUD_ASSIGN_OR_RETURN(const Page others, store_.List({.key = ToString(query.key)}, {}));
  std::string why = absl::StrCat("the daemon is frozen, and ", query.problem, " was ");
  if (others.decisions.empty()) {
    absl::StrAppend(&why, "not tuned on ", query.key.device_model);
  } else if (const Environment& other = others.decisions.back().environment;
             other.kernels == query.environment.kernels) {
    absl::StrAppend(&why, "tuned with ", other.compiler, ", not ", query.environment.compiler);
  } else {
    absl::StrAppend(&why, "tuned before its source or its configurations changed");
  }
  if (mode_ == Mode::kFrozen) return absl::NotFoundError(why);
  return DefaultAnswer(query, known.condemned, why);
}

absl::StatusOr<FunctionAnswer> Functions::Decide(const FunctionQuery& query,
                                                 const FunctionCaller& caller) {
  const absl::Time give_up = SteadyNow() + query.wait;
  std::optional<Decision> unpublished;
  for (;;) {
    SKUD_ASSIGN_OR_RETURN(Known known, Read(query));
    if (known.answer && known.is_settled) return *std::move(known.answer);
    const bool is_held = fleet_.Fetch(query.key, query.environment);
    SKUD_ASSIGN_OR_RETURN(known, Read(query));
    if (known.answer && known.is_settled) return *std::move(known.answer);
    if (mode_ != Mode::kTuning || !query.can_try) return Miss(query, known);
    if (!is_held) {
      SKUD_ASSIGN_OR_RETURN(auto answer, TakeATurn(query, caller, unpublished));
      if (answer) return *std::move(answer);
    }
    if (is_closed_) return absl::UnavailableError("the daemon is stopping");
    SKUD_RETURN_IF_ERROR(caller.check());
    if (SteadyNow() > give_up) {
      if (known.answer) return *std::move(known.answer);
      return DefaultAnswer(query, known.condemned, "another process is still tuning it");
    }
    std::unique_lock lock(mutex_);
    turn_ended_.wait_for(lock, kPollForAWinner);
  }
}

// Empty if it is another's turn.
absl::StatusOr<std::optional<FunctionAnswer>> Functions::TakeATurn(
    const FunctionQuery& query, const FunctionCaller& caller,
    std::optional<Decision>& unpublished) {
  const std::string key = ToString(query.key);
  if (const std::lock_guard lock(mutex_); !turns_.insert(key).second) return std::nullopt;
  const absl::Cleanup end_turn = [&] {
    fleet_.Release(query.key);
    const std::lock_guard lock(mutex_);
    turns_.erase(key);
    turn_ended_.notify_all();
  };
  if (!fleet_.Claim(query.key, query.environment, caller.progress)) return std::nullopt;
  SKUD_ASSIGN_OR_RETURN(Known known, Read(query));
  if (known.is_settled) return std::move(known.answer);
  if (!unpublished) {
    SKUD_ASSIGN_OR_RETURN(unpublished, Tune(query, caller, known));
  }
  SKUD_ASSIGN_OR_RETURN(const bool stands, fleet_.Publish(unpublished.value_or(Decision()), {}));
  if (!stands) return std::nullopt;
  SKUD_ASSIGN_OR_RETURN(known, Read(query));
  if (known.answer && !known.answer->decision.is_pin()) known.answer->source = PlanSource::kTuned;
  return std::move(known.answer);
}

absl::StatusOr<Decision> Functions::Tune(const FunctionQuery& query, const FunctionCaller& caller,
                                         const Known& known) {
  const Space& space = query.configurations.space;
  SKUD_ASSIGN_OR_RETURN(const Point usual, DefaultOf(query, known.condemned));
  FunctionSearch search{query.key,       query.configurations,
                        query.budget,    {usual},
                        known.condemned, TrialsElsewhere(query.key, store_, fleet_)};
  if (known.pin) search.first.push_back(space.Nearest(known.pin->variant));
  if (known.answer) search.first.push_back(space.Nearest(known.answer->decision.variant));
  // A suspect comes early, so that little is lost if this process goes the same way.
  for (const Trial& trial : known.condemned) {
    const auto variant = ParseVariant(trial.variant.substr(0, trial.variant.find('@')));
    if (const auto point = variant.ok() ? space.Find(*variant) : std::nullopt)
      search.first.push_back(*point);
  }
  const auto take = [&](TrialStep step, const Variant& variant) -> absl::StatusOr<StepReport> {
    SKUD_ASSIGN_OR_RETURN(StepReport report, caller.take(step, variant));
    const Trial trial{
        .variant = variant.name(), .outcome = report.outcome, .detail = report.detail};
    if (!EndedAProcess(trial)) return report;
    if (is_closed_) return absl::UnavailableError("the daemon is stopping");
    SKUD_RETURN_IF_ERROR(Strike(query, known, trial));
    return absl::AbortedError(
        absl::StrCat(trial.variant, " ", NameOf(trial.outcome), ": ", trial.detail));
  };
  SKUD_ASSIGN_OR_RETURN(Decision decision, SearchFunction(search, take));
  if (known.answer) decision = AfterTwoRaces(known.answer->decision, std::move(decision));
  decision.environment = query.environment;
  decision.problem = query.problem;
  decision.tuned_at = absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now()));
  LogInfo("tuned ", query.problem, " in its caller: ", decision.variant.name(), ", ",
          FormatTime(decision.time_us), decision.provisional ? ", provisional" : "");
  ++finished_;
  return decision;
}

// The fleet hears of it before the key is released, so whoever takes over knows.
absl::Status Functions::Strike(const FunctionQuery& query, const Known& known, Trial trial) {
  const bool is_second = TrialNamed(known.condemned, FirstStrikeOf(trial.variant)) != nullptr;
  LogWarning(trial.variant, " of ", query.problem, " ", NameOf(trial.outcome),
             is_second ? " again, and is condemned: " : ": ", trial.detail);
  if (!is_second) trial.variant = FirstStrikeOf(trial.variant);
  const Condemnation condemnation{GroupOf(query.key), query.environment, query.problem, trial};
  fleet_.Share(condemnation);
  return store_.Condemn(condemnation);
}

}  // namespace skud
