#include "tuner/search/exploration.h"

#include <algorithm>
#include <cmath>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "kernels/compile/compile_queue.h"

namespace skud {
namespace {

// One sample is enough of a point that is this much slower than the best.
constexpr double kClearlySlower = 1.1;
constexpr size_t kSamples = 3;

// Points that are chosen together learn nothing from each other, so there are few at first.
constexpr int kLeastBatch = 2;
constexpr int kTrialsPerBatched = 6;

double TimeOf(const Trial& trial) {
  return trial.outcome == Outcome::kTimed ? trial.time_us : HUGE_VAL;
}

class Explorer {
 public:
  Explorer(const Exploration& exploration, TrialRunner& runner)
      : plan_(exploration),
        runner_(runner),
        strategy_(exploration.space, Hash64(ToString(exploration.task.key)), exploration.first,
                  ResultsOf(exploration.elsewhere, exploration.space)),
        quick_(exploration.task.computation->QuickScenario(exploration.task)) {}

  void Learn(const Trial& trial) {
    const absl::StatusOr<Variant> variant = ParseVariant(trial.variant);
    const std::optional<Point> point = variant.ok() ? plan_.space.Find(*variant) : std::nullopt;
    if (!point) return;
    strategy_.Tell({*point, TimeOf(trial)});
    best_us_ = std::min(best_us_, TimeOf(trial));
    ++learnt_;
  }

  // A batch is compiled in parallel. On a GPU the next is compiled while this one is timed, which
  // on the CPU would spoil the times.
  absl::Status Run() {
    TrialRunner::Names ahead;
    while (plan_.trials_left() > 0) {
      const TrialRunner::Names batch = ahead.empty() ? Choose(plan_.trials_left()) : ahead;
      if (batch.empty()) break;
      ahead = Choose(
          plan_.task.device.is_gpu() ? plan_.trials_left() - static_cast<int>(batch.size()) : 0);
      SKUD_RETURN_IF_ERROR(
          runner_.Prepare(plan_.task, Values::kRandom, Uncondemned(batch), Uncondemned(ahead)));
      for (const std::string& variant : batch) {
        if (plan_.trials_left() <= 0) break;
        SKUD_ASSIGN_OR_RETURN(const Trial trial, Try(variant));
        runner_.Drop(variant);
        Learn(trial);
        SKUD_RETURN_IF_ERROR(plan_.on_trial(trial));
      }
    }
    return absl::OkStatus();
  }

 private:
  TrialRunner::Names Choose(int most) {
    const int count =
        std::min({most, CompilersAtOnce(), kLeastBatch + learnt_ / kTrialsPerBatched});
    TrialRunner::Names names;
    while (std::ssize(names) < count) {
      const std::optional<Point> point = strategy_.Ask();
      if (!point) break;
      names.push_back(plan_.space.VariantAt(*point).name());
    }
    return names;
  }

  TrialRunner::Names Uncondemned(TrialRunner::Names names) const {
    std::erase_if(names, [&](const std::string& name) { return plan_.condemned.Against(name); });
    return names;
  }

  // Where there is no room for the quick scenario too, only the winner meets it.
  absl::StatusOr<Trial> Check(const std::string& variant) {
    SKUD_ASSIGN_OR_RETURN(Trial trial, runner_.Check(variant));
    if (!quick_ || trial.outcome != Outcome::kTimed) return trial;
    // Its launch may be past the device's limits there.
    if (!plan_.catalog.Find(quick_->task, ParseVariant(variant).value_or(Variant())).ok())
      return trial;
    absl::StatusOr<Trial> there = runner_.CheckBeside(*quick_, variant);
    if (absl::IsResourceExhausted(there.status())) {
      quick_.reset();
      return trial;
    }
    if (there.ok() && there->outcome == Outcome::kTimed) return trial;
    if (there.ok())
      absl::StrAppend(&there->detail, " (on ", ToString(quick_->task.call.problem),
                      Describe(quick_->values), ")");
    return there;
  }

  absl::StatusOr<Trial> Try(const std::string& variant) {
    if (const Trial* const verdict = plan_.condemned.Against(variant)) return *verdict;
    SKUD_ASSIGN_OR_RETURN(Trial trial, Check(variant));
    if (trial.outcome != Outcome::kTimed) return trial;
    Entrant entrant;
    while (WantsASample(entrant, best_us_)) {
      SKUD_ASSIGN_OR_RETURN(Trial sample, runner_.Time(variant));
      if (sample.outcome != Outcome::kTimed) return sample;
      entrant.samples_us.push_back(std::max(sample.time_us, 1e-3));
      trial.time_us = TypicalTime(entrant.samples_us);
    }
    trial.samples = static_cast<int>(entrant.samples_us.size());
    trial.spread = Noise({&entrant, 1});
    return trial;
  }

  const Exploration& plan_;
  TrialRunner& runner_;
  Strategy strategy_;
  std::optional<Scenario> quick_;
  double best_us_ = HUGE_VAL;
  int learnt_ = 0;
};

}  // namespace

std::vector<Strategy::Result> ResultsOf(std::span<const Trial> trials, const Space& space) {
  std::vector<Strategy::Result> results;
  for (const Trial& trial : trials) {
    if (const absl::StatusOr<Variant> variant = ParseVariant(trial.variant);
        variant.ok() && variant->family == space.family)
      results.push_back({space.Nearest(*variant), TimeOf(trial)});
  }
  return results;
}

bool WantsASample(const Entrant& entrant, double best_us) {
  const std::vector<double>& samples = entrant.samples_us;
  return samples.empty() ||
         (samples.size() < kSamples && TypicalTime(samples) <= kClearlySlower * best_us);
}

absl::Status Explore(const Exploration& exploration, std::span<const Trial> known,
                     TrialRunner& runner) {
  Explorer explorer(exploration, runner);
  for (const Trial& trial : known) explorer.Learn(trial);
  return explorer.Run();
}

}  // namespace skud
