#include "tests/support/kernel_checks.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <random>

#include "absl/strings/substitute.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "kernels/compile/compile_queue.h"
#include "kernels/ops.h"
#include "runtime/cpu/discovery.h"
#include "runtime/devices.h"
#include "tests/support/numbers.h"

namespace skud::test {
namespace {

// The last f32 of what a candidate writes, when each operand is filled with its constant.
float LastOutput(const Task& task, const Candidate& candidate,
                 const std::vector<float>& constants) {
  std::vector<Numbers> inputs;
  for (const float constant : constants) {
    const int64_t count = task.call.view(static_cast<int>(inputs.size())).storage_bytes() / 4;
    inputs.emplace_back(count, ElementBits{std::bit_cast<uint32_t>(constant)});
  }
  return static_cast<float>(Decode(Element::kF32, OutputOf(task, candidate.recipe, inputs).back()));
}

}  // namespace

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

void ExpectAccurate(const DeviceInfo& device, int64_t length, size_t at_most) {
  const auto expect = [&](const char* pattern, const std::vector<float>& constants, double right) {
    const std::string problem = absl::Substitute(pattern, length);
    const Task task = TaskOf(problem + (device.is_gpu() ? " backend=bespoke" : ""), device);
    for (const Candidate& candidate : Ok(Catalog().Candidates(task, at_most))) {
      EXPECT_NEAR(LastOutput(task, candidate, constants), right, 1e-5 * right)
          << problem << ", " << candidate.name();
    }
  };
  const double tenth = 0.1 * static_cast<double>(length);
  expect("layer_norm f32:7 f32:7 f32:7 eps=1e-12", {100.1F, 1, 0}, 0);
  expect("layer_norm f32:$0 f32:$0 f32:$0 eps=1e-12", {100.1F, 1, 0}, 0);
  expect("cumsum f32:$0:0 dim=0 workspace=0", {0.1F}, tenth);
  expect("sum f32:$0:0 workspace=0", {0.1F}, tenth);
  expect("gemm f32:1x$0:0x0 f32:$0x1:0x0", {0.1F, 1}, tenth);
  expect("gemm f32:1x$0 f32:$0x2:1x$0", {0.1F, 1}, tenth);
}

BinaryCache& TestBinaries() {
  static BinaryCache binaries("");
  return binaries;
}

absl::StatusOr<std::vector<Verdict>> VerdictsOn(const Task& task, Values values,
                                                const std::vector<Candidate>& candidates,
                                                Device& device, const Recipe* plain) {
  SKUD_ASSIGN_OR_RETURN(Standard standard, StandardFor(task, Catalog(), {}, DescribeCpu));
  if (plain != nullptr) standard.recipe = *plain;
  std::vector<const Recipe*> recipes{&standard.recipe, &standard.comparisons};
  for (const Candidate& candidate : candidates) recipes.push_back(&candidate.recipe);
  for (const auto& [binary, failure] : CompileMissing(recipes, task.device, TestBinaries()))
    return failure;
  TrialSetup setup(task, {device, TestBinaries()});
  SKUD_RETURN_IF_ERROR(setup.Open(values, int64_t{1} << 32));
  SKUD_ASSIGN_OR_RETURN(const auto checker, OpenChecker(setup, standard));
  std::vector<Verdict> verdicts;
  for (const Candidate& candidate : candidates) {
    SKUD_ASSIGN_OR_RETURN(verdicts.emplace_back(), checker->Check(candidate));
  }
  return verdicts;
}

testing::AssertionResult CandidatesAreRight(const Task& task,
                                            const std::vector<Candidate>& candidates,
                                            Device& device) {
  const std::string problem = ToString(task.call.problem);
  for (const Values values : {Values::kRandom, Values::kSpecial, Values::kLevel}) {
    const bool sums = task.precautions().tries_level_values || task.computation->summary.flops > 0;
    if (values == Values::kLevel && !sums) break;
    const absl::StatusOr<std::vector<Verdict>> verdicts =
        VerdictsOn(task, values, candidates, device);
    if (!verdicts.ok()) return testing::AssertionFailure() << problem << ": " << verdicts.status();
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Verdict& verdict = (*verdicts)[i];
      if (verdict.is_right() || (values == Values::kLevel && candidates[i].family->calls_library()))
        continue;
      return testing::AssertionFailure()
             << problem << ", " << candidates[i].name() << ": error " << verdict.error << ", "
             << verdict.refusal << verdict.fault;
    }
    if (!task.math() && !task.call.aux_element) break;  // What is only moved has no special values.
  }
  return testing::AssertionSuccess();
}

}  // namespace skud::test
