#include "server/rpc/self_test.h"

#include <set>
#include <thread>

#include "absl/strings/substitute.h"
#include "core/base/status.h"
#include "kernels/ops.h"
#include "server/rpc/status_calls.h"
#include "tuner/search/race.h"
#include "tuner/verify/verification.h"
#include "tuner/worker/budget.h"

namespace skud {
namespace {

using Report = v1::SelfTestResponse;

constexpr int kSamples = 5;

// Each is too big for the cache, as far as the daemon's scratch memory allows.
std::vector<std::string> TimedProblems(const DeviceInfo& device, int64_t budget_bytes) {
  constexpr int64_t kRowBytes = 4096;
  const int64_t bytes = std::min((device.is_gpu() ? 4 : 1) * device.cache_bytes, budget_bytes / 4);
  const int64_t rows = std::max<int64_t>(bytes / kRowBytes / 64, 1) * 64;
  std::vector<std::string> problems;
  for (const char* pattern : {"permute f32:$0x1024 dims=1,0", "gelu bf16:$0x2048",
                              "sum bf16:$0x2048 dims=1", "softmax bf16:$0x2048 dim=1"})
    problems.push_back(absl::Substitute(pattern, rows));
  return problems;
}

void Note(const absl::StatusOr<Trial>& trial, Report::Check& check) {
  if (!trial.ok()) {
    // Such as a plain variant that disagrees with the reference, or that keeps faulting.
    const bool is_excused = absl::IsResourceExhausted(trial.status());
    check.set_result(is_excused ? Report::RESULT_UNTRIED : Report::RESULT_WRONG);
    check.set_detail(std::string(trial.status().message()));
    return;
  }
  const auto otherwise = trial->is_condemning() ? Report::RESULT_WRONG : Report::RESULT_UNTRIED;
  check.set_result(trial->outcome == Outcome::kTimed ? Report::RESULT_RIGHT : otherwise);
  check.set_detail(trial->detail);
}

class Examiner {
 public:
  Examiner(Node& node, const DeviceInfo& device, const std::stop_token& stop)
      : node_(node),
        workshop_(device, "", node.options.clock),
        runner_({workshop_, node.options.tuner, node.catalog, binaries_},
                {BytesForSmallJobs(node.options.tuner), stop}) {}

  absl::Status Examine(const std::string& text, bool timed, Report& report) {
    SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(text));
    SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), workshop_.device()));
    SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> all,
                          node_.catalog.Candidates(task, timed ? 1 : SIZE_MAX));
    const std::vector<Candidate> candidates = OneOfEachFamily(std::move(all));
    TrialRunner::Names names(candidates.size());
    std::ranges::transform(candidates, names.begin(), &Candidate::name);

    // So that no tuning takes a sample beside it.
    const DeviceGate::Use use(node_.tuner.GateOf(workshop_.device()));
    const absl::Status prepared = runner_.Prepare(task, Values::kRandom, names);
    for (const Candidate& candidate : candidates) {
      Report::Check& check = *report.add_checks();
      check.set_problem(text);
      check.set_variant(candidate.name());
      if (!prepared.ok()) {
        Note(prepared, check);
      } else {
        Note(timed ? Time(task, candidate, check, report)
                   : VerifyOn(task, candidate, node_.catalog, runner_),
             check);
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Trial> Time(const Task& task, const Candidate& candidate, Report::Check& check,
                             Report& report) {
    SKUD_ASSIGN_OR_RETURN(Trial trial, runner_.Check(candidate.name()));
    std::vector<double> samples_us;
    while (trial.outcome == Outcome::kTimed && samples_us.size() < kSamples) {
      SKUD_ASSIGN_OR_RETURN(trial, runner_.Time(candidate.name()));
      samples_us.push_back(trial.time_us);
    }
    if (trial.outcome != Outcome::kTimed) return trial;
    SKUD_ASSIGN_OR_RETURN(const double bandwidth, runner_.MeasureBandwidth());
    const Decision measured{.bytes_moved = task.least_bytes(), .bandwidth_bytes_per_s = bandwidth};
    check.set_time_us(TypicalTime(samples_us));
    check.set_bandwidth_share(measured.BandwidthShare(check.time_us()));
    report.set_bandwidth_bytes_per_s(runner_.best_bandwidth());
    return trial;
  }

  Node& node_;
  BinaryCache binaries_{""};
  WorkerPool workshop_;
  TrialRunner runner_;
};

}  // namespace

std::vector<std::string> SelfTestProblems() {
  return {"fma f32:8777 f32:8777 f32:8777",
          "clamp f32:67x131 f32:131 f32",
          "gelu bf16:33x1031",
          "cast f32:9001 to=fp8e4m3",
          "pad f16:5x37x53 pad=3,2,1,1 mode=reflect",
          "permute bf16:259x131 dims=1,0",
          "permute u8:3x40x48x3 dims=0,3,1,2",
          "embedding f16:97x72 i64:65",
          "index_add f32:37x24 i32:301 f32:301x24 dim=0",
          "sum f32:301x256 dims=0",
          "mean f32:1031x7 dims=1",
          "argmax bf16:5x9001 dim=1",
          "softmax bf16:9x4099 dim=1",
          "layer_norm f16:33x768 f16:768 f16:768",
          "cumsum f32:3x9001 dim=1",
          "fused bf16:33x520 f32:520 in=x,b out=fp8e4m3(gelu(x+b))",
          "fused bf16:9x1031 in=x out=bf16(x*rsqrt(mean(x*x))),max(x)",
          "fused f32:67x96 in=x out=x-mean(x) dim=0",
          "gemm bf16:2x520 bf16:520x72:1x520",
          "gemm f32:67x96 f32:96x80 f32:80 epilogue=bias_gelu",
          "gemm f32:13x96 f32:96x40 f32:13x40 in=r then=relu(y+r) const=1",
          "conv2d f32:1x9x10x16 f32:24x3x3x16 padding=1,1 winograd=true",
          "conv2d f16:2x9x10x12 f16:12x3x3x1 stride=2,2 groups=12",
          "max_pool2d bf16:2x9x10x12 kernel=3,3 stride=2,2 padding=1,1",
          "quantized_linear f32:19x96 u4:40x96 f16:40x3 zero=8 const=1,2 math=i8",
          "quantized_linear bf16:3x100 i8:40x100 f32:40x2 f32:40x2",
          "quantized_linear bf16:3x160 u4:40x160 bf16:40x5 bf16:40x5 zero=8 const=1,2,3",
          "index_copy f16:3x40x24 i64:7 f16:3x7x24 dim=1",
          "attention f32:2x4x3x16 f32:2x2x50x16 f32:2x2x50x24 i32:2 causal=end",
          "attention bf16:1x2x20x16 bf16:1x2x50x16 bf16:1x2x50x16 bool:1x1x20x50"};
}

std::vector<Candidate> OneOfEachFamily(std::vector<Candidate> candidates) {
  std::set<const Family*> seen;
  std::vector<Candidate> chosen;
  for (Candidate& candidate : candidates) {
    if (seen.insert(candidate.family).second) chosen.push_back(std::move(candidate));
  }
  return chosen;
}

absl::Status SelfTest(Node& node, const v1::SelfTestRequest& request, const Deadline& deadline,
                      const Send<Report>& send) {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, node.planner.FindDevice(request.device()));
  const std::unique_lock alone(node.self_test, std::try_to_lock);
  if (!alone) return absl::ResourceExhaustedError("another self-test is running; see skuctl queue");
  Runs::Run run(node.runs, "", device->id, JobKind::kSelfTest);
  run.NoteRunning();
  const auto check = [&] { return run.Check().ok() ? deadline.check() : run.Check(); };
  std::stop_source cancelled;
  const std::jthread watcher([&](const std::stop_token& done) {
    while (!done.stop_requested() && check().ok()) absl::SleepFor(absl::Milliseconds(20));
    cancelled.request_stop();
  });

  std::vector<std::string> problems = SelfTestProblems();
  const size_t untimed = problems.size();
  std::ranges::move(TimedProblems(*device, BytesForSmallJobs(node.options.tuner)),
                    std::back_inserter(problems));
  Report report;
  report.set_version(SKUD_VERSION);
  ToProto(*device, *report.mutable_device());
  report.set_problems(static_cast<int>(problems.size()));
  SKUD_RETURN_IF_ERROR(send(report));
  Examiner examiner(node, *device, cancelled.get_token());
  for (size_t i = 0; i < problems.size(); ++i) {
    report.Clear();
    SKUD_RETURN_IF_ERROR(examiner.Examine(problems[i], /*timed=*/i >= untimed, report));
    SKUD_RETURN_IF_ERROR(check());
    report.set_problems_done(static_cast<int>(i + 1));
    SKUD_RETURN_IF_ERROR(send(report));
  }
  return absl::OkStatus();
}

}  // namespace skud
