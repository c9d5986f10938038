// Holds the daemon's choices against the truth, which is every candidate timed at length in this
// process: how far five tunings' winners and the default are from the best, and what the dependent
// launch is worth. Needs a daemon, whose decisions for the workload it replaces.

#include <cmath>
#include <map>

#include "bench/measure.h"
#include "client/results.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/problem/workload.h"
#include "kernels/compile/compile_queue.h"
#include "kernels/ops.h"
#include "runtime/devices.h"
#include "skud/client.h"
#include "tuner/search/race.h"
#include "tuner/worker/trial/timer.h"

namespace skud {
namespace {

constexpr int kTunings = 5;
constexpr int kRounds = 50;

// Each candidate's time, pruned ones too, in their order.
absl::StatusOr<std::vector<double>> TimeAtLength(const Task& task,
                                                 const std::vector<Candidate>& candidates,
                                                 Device& device) {
  static BinaryCache binaries("");
  TrialSetup setup(task, {device, binaries});
  std::vector<const Recipe*> recipes;
  recipes.reserve(candidates.size());
  for (const Candidate& candidate : candidates) recipes.push_back(&candidate.recipe);
  for (const auto& [binary, failure] : CompileMissing(recipes, task.device, binaries))
    SKUD_RETURN_IF_ERROR(failure);
  SKUD_RETURN_IF_ERROR(setup.Open(Values::kRandom, int64_t{8} << 30));
  // The timer goes by how long a launch has taken.
  SKUD_RETURN_IF_ERROR(setup.ReserveWorkspace(candidates[0].recipe.workspace_bytes));
  SKUD_RETURN_IF_ERROR(
      setup.RunOn(Scratch::kCandidate, candidates[0].recipe, Activity::kSettingUp).status());
  Timer timer(setup);
  std::vector<std::vector<double>> samples(candidates.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < candidates.size(); ++i) {
      SKUD_ASSIGN_OR_RETURN(const TimeSample sample, timer.Time(candidates[i]));
      if (!sample.refusal.empty()) return absl::InternalError(sample.refusal);
      samples[i].push_back(sample.time_us);
    }
  }
  std::vector<double> times_us(samples.size());
  std::ranges::transform(samples, times_us.begin(),
                         [](const auto& own) { return TypicalTime(own); });
  return times_us;
}

// Each is a time over the best candidate's.
struct Ratios {
  double worst_winner = 1;
  double by_default = 1;
  double without_dependent_launch = HUGE_VAL;
};

absl::StatusOr<Ratios> Measure(const std::string& text, const DeviceInfo& info, Device& device,
                               const Client& client) {
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(text));
  SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), info));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, Catalog().Candidates(task));
  SKUD_ASSIGN_OR_RETURN(const std::vector<double> times_us, TimeAtLength(task, candidates, device));
  const double best_us = std::ranges::min(times_us);

  Ratios ratios{.by_default = times_us[0] / best_us};
  std::map<std::string, double> by_name;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const double ratio = by_name[candidates[i].name()] = times_us[i] / best_us;
    if (candidates[i].offer.variant.Get("pdl") == 0)
      ratios.without_dependent_launch = std::min(ratios.without_dependent_launch, ratio);
  }
  for (int tuning = 0; tuning < kTunings; ++tuning) {
    SKUD_ASSIGN_OR_RETURN(const std::vector<Plan> plans,
                          Adopt(client.Tune({text}, {.force = true})));
    ratios.worst_winner = std::max(ratios.worst_winner, by_name.at(plans[0].variant()));
  }
  return ratios;
}

absl::Status Run(const std::string& workload) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadFile(workload, 1 << 20));
  SKUD_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text));
  SKUD_ASSIGN_OR_RETURN(const Client client, Adopt(Client::Connect()));
  const DeviceInfo info = FindDevices().devices.front();
  SKUD_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(info));

  std::cout << "Times over the best candidate's, on " << info.model
            << "\nworst winner  default  without pdl\n";
  Ratios all{.without_dependent_launch = 1};
  for (const WorkloadLine& line : lines) {
    SKUD_ASSIGN_OR_RETURN(const Ratios ratios,
                          InContext(line.problem, Measure(line.problem, info, *device, client)));
    std::cout << absl::StreamFormat("%12.3f %8.3f %12.3f  %s\n", ratios.worst_winner,
                                    ratios.by_default, ratios.without_dependent_launch,
                                    line.problem)
              << std::flush;
    const double weight = 1.0 / static_cast<double>(lines.size());
    all.worst_winner = std::max(all.worst_winner, ratios.worst_winner);
    all.by_default *= std::pow(ratios.by_default, weight);
    all.without_dependent_launch *= std::pow(ratios.without_dependent_launch, weight);
  }
  std::cout << absl::StreamFormat("The dependent launch is worth %.3f times, in geometric mean.\n",
                                  all.without_dependent_launch);
  absl::Status status =
      AtMost("worst winner of five tunings, over the best", all.worst_winner, 1.02);
  status.Update(AtMost("default over the best, geometric mean", all.by_default, 1.10));
  return status;
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "WORKLOAD", skud::Run); }
