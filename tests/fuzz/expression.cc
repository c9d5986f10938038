// A chain's expressions, through parsing, typing, lowering, its source and its reference.

#include "kernels/family/catalog.h"
#include "kernels/ops.h"
#include "tests/fuzz/fuzz.h"

namespace skud::test {

// The input is the outputs, and after a line's end the lets.
void Fuzz(absl::string_view input) {
  static const Catalog catalog;
  static const DeviceInfo gpu{.arch = Arch::kSm90a, .processors = 132, .cache_bytes = 50 << 20};
  Problem problem = ParseProblem("fused f32:3x5 bf16:5 i32:3x1 bool:3x5 in=x,w,i,m").value();
  const size_t end = std::min(input.find('\n'), input.size());
  problem.attributes["out"] = std::string(input.substr(0, end));
  problem.attributes["let"] = std::string(input.substr(std::min(end + 1, input.size())));
  const absl::StatusOr<Task> task = MakeTask(problem, gpu);
  if (!task.ok()) {
    return Require(absl::IsInvalidArgument(task.status()), task.status().ToString());
  }
  Require(catalog.Candidates(*task, /*at_most=*/1).ok(), "a valid chain has a kernel");
  const ReadElement read{
      .number = [](int /*operand*/, int64_t at) { return static_cast<Number>(at % 2); }};
  const std::optional<Range> range = task->call.op->reference(task->call, 4, {0, 0}, read).range;
  Require(range && (range->has_numbers() || range->may_be_nan), "the reference allows something");
}

}  // namespace skud::test
