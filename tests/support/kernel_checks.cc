#include "tests/support/kernel_checks.h"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "core/hash.h"
#include "kernels/compiler.h"
#include "tuner/bench.h"

namespace skud::test {

DeviceInfo PretendGpu(Arch arch) {
  return {.id = "cuda:0",
          .model = "Pretend GPU (132 SMs)",
          .arch = arch,
          .processors = 132,
          .cache_bytes = 50 << 20,
          .compiler = "pretend"};
}

std::optional<DeviceInfo> FirstGpu() {
  const DeviceInfo first = FindDevices().devices.front();
  return first.is_gpu() ? std::optional(first) : std::nullopt;
}

bool IsEmulated(const DeviceInfo& device) { return device.model.starts_with("Emulated"); }

Task TaskOf(const std::string& problem, const DeviceInfo& device, bool wide_index) {
  return Ok(MakeTask(Ok(ParseProblem(problem)), device, wide_index));
}

testing::AssertionResult VariantsAreRight(const Task& task, int others) {
  if (task.is_empty()) return testing::AssertionSuccess();
  const std::string problem = ToString(task.call.problem);
  const Catalog catalog;
  std::vector<Candidate> candidates = Ok(catalog.Candidates(task));
  if (IsEmulated(task.device)) {
    // A dependent launch is emulated as any other.
    std::erase_if(candidates,
                  [](const Candidate& candidate) { return candidate.name().ends_with("-pdl0"); });
    std::shuffle(candidates.begin() + 1, candidates.end(), std::mt19937_64(Hash64(problem)));
    if (std::getenv("SKUD_TEST_ALL_VARIANTS") == nullptr)
      candidates.resize(std::min<size_t>(candidates.size(), 1 + others));
  }
  return CandidatesAreRight(task, candidates, *Ok(OpenDevice(task.device)));
}

BinaryCache& TestBinaries() {
  static BinaryCache binaries("");
  return binaries;
}

testing::AssertionResult CandidatesAreRight(const Task& task,
                                            const std::vector<Candidate>& candidates,
                                            Device& device) {
  const std::string problem = ToString(task.call.problem);
  BinaryCache& binaries = TestBinaries();
  for (const bool special_values : {false, true}) {
    Bench bench(task, Catalog().Plain(task), device, binaries);
    std::vector<const Recipe*> recipes = bench.OwnRecipes();
    for (const Candidate& candidate : candidates) recipes.push_back(&candidate.recipe);
    const auto failures = CompileMissing(recipes, task.device, binaries);
    if (!failures.empty())
      return testing::AssertionFailure() << problem << ": " << failures.begin()->second;
    if (const absl::Status opened = bench.Open(special_values, int64_t{1} << 32); !opened.ok()) {
      return testing::AssertionFailure() << problem << ": " << opened;
    }
    for (const Candidate& candidate : candidates) {
      const Verdict verdict = Ok(bench.Check(candidate));
      if (!verdict.fault.empty()) {
        return testing::AssertionFailure() << problem << ", " << candidate.name() << ": error "
                                           << verdict.error << ", " << verdict.fault;
      }
    }
    if (!task.lowered.math && !task.call.aux_element)
      break;  // What is only moved has no special values.
  }
  return testing::AssertionSuccess();
}

}  // namespace skud::test
