// What a tiny launch on the CPU costs, and how long a daemon that has compiled nothing takes to
// give a default for each problem of a workload.

#include "bench/measure.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/problem/workload.h"
#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

namespace skud {
namespace {

using test::Ok;

double TinyLaunchUs() {
  const test::Daemon daemon;
  const LoadedPlan plan =
      Ok(Ok(Client::Connect({daemon.address})).LoadForCpu("add f32:4x16 f32:16"));
  alignas(16) float tensors[3][64] = {};
  void* const pointers[] = {tensors[0], tensors[1], tensors[2]};
  std::vector<double> rounds(101);
  for (double& round : rounds) {
    round = MicrosecondsPerCall(10000, [&] {
      if (!plan.Launch(pointers, nullptr).ok()) throw std::runtime_error("a launch failed");
    });
  }
  return Median(rounds);
}

absl::Status Run(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxWorkloadBytes));
  SKUD_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text));
  if (lines.empty()) return Invalid(path, " has no problems");
  std::vector<double> seconds;
  for (const WorkloadLine& line : lines) {
    const test::Daemon daemon;
    const Client client = Ok(Client::Connect({daemon.address}));
    seconds.push_back(1e-6 * MicrosecondsPerCall(1, [&] {
                        Ok(client.LoadForCpu(line.problem, {.on_miss = OnMiss::kDefault}));
                      }));
    std::cout << absl::StreamFormat("%6.3f s  %s\n", seconds.back(), line.problem);
  }
  absl::Status status = AtMost("a first default, median, s", Median(seconds), 0.5);
  status.Update(AtMost("a first default, slowest, s", std::ranges::max(seconds), 0.5));
  status.Update(AtMost("a launch of a tiny problem, us", TinyLaunchUs(), 1));
  return status;
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "WORKLOAD", skud::Run); }
