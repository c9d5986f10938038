// A workload's text, through parsing, printing, the op's checks, lowering and a candidate's recipe.

#include "core/problem/workload.h"
#include "kernels/family/catalog.h"
#include "kernels/ops.h"
#include "runtime/cpu/discovery.h"
#include "tests/fuzz/fuzz.h"

namespace skud::test {
namespace {

void Lower(const Problem& problem, const DeviceInfo& device) {
  static const Catalog catalog;
  const absl::StatusOr<Task> task = MakeTask(problem, device);
  const absl::Status status =
      task.ok() ? catalog.Candidates(*task, /*at_most=*/2).status() : task.status();
  Require(status.ok() || absl::IsInvalidArgument(status), status.ToString());
}

}  // namespace

void Fuzz(absl::string_view input) {
  static const DeviceInfo cpu = DescribeCpu();
  static const DeviceInfo gpu{.arch = Arch::kSm90a, .processors = 132, .cache_bytes = 50 << 20};
  const absl::StatusOr<std::vector<WorkloadLine>> lines = ParseWorkload(input);
  if (!lines.ok()) return Require(absl::IsInvalidArgument(lines.status()), "the error's code");
  for (const WorkloadLine& line : *lines) {
    Problem problem = ParseProblem(line.problem).value();
    problem.on_miss.reset();
    const absl::StatusOr<Problem> again = ParseProblem(ToString(problem));
    Require(again.ok() && *again == problem, "parsing inverts printing");
    Lower(problem, cpu);
    Lower(problem, gpu);
  }
}

}  // namespace skud::test
