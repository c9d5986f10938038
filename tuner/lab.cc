#include "tuner/lab.h"

#include <algorithm>
#include <optional>

#include "core/log.h"
#include "core/status.h"
#include "tuner/race.h"
#include "tuner/worker.pb.h"

namespace skud {
namespace {

// Compiling, and running only the plain variant.
constexpr absl::Duration kPrepareTimeout = absl::Minutes(10);

// A check runs a candidate twice and a sample runs it at least twice, and it may be slow.
constexpr int kPlainRunsAllowed = 50;

// However small the budget, a default can be verified and bandwidth measured.
constexpr int64_t kLeastBudgetBytes = 16 << 20;

int64_t BudgetOf(Lab::Bench bench, int64_t scratch_bytes) {
  return bench == Lab::Bench::kTuning ? scratch_bytes / 4 * 3
                                      : std::max(scratch_bytes / 4, kLeastBudgetBytes);
}

}  // namespace

Lab::Lab(DeviceInfo device, const TunerOptions& options, const Catalog& catalog,
         BinaryCache& binaries, DeviceGate& gate, std::stop_token stop)
    : device_(std::move(device)),
      options_(options),
      catalog_(catalog),
      binaries_(binaries),
      gate_(gate),
      stop_(std::move(stop)) {}

Lab::~Lab() = default;

absl::Status Lab::Ask(const worker::Request& request, worker::Reply& reply,
                      absl::Duration timeout) {
  if (worker_ == nullptr) {
    std::vector<std::string> arguments{"--device", device_.id};
    if (!binaries_.folder().empty())
      arguments.insert(arguments.end(), {"--binaries", binaries_.folder()});
    SKUD_ASSIGN_OR_RETURN(worker_, WorkerProcess::Start(arguments));
  }
  absl::Status status = worker_->Ask(request, reply, timeout, stop_);
  const bool answered = status.ok();
  if (answered) status = {static_cast<absl::StatusCode>(reply.code()), reply.message()};
  if (absl::IsCancelled(status)) {
    Dismiss();
  } else if (!answered || absl::IsDataLoss(status)) {
    Lose(status.message());
  }
  return status;
}

void Lab::Lose(absl::string_view why) {
  ++workers_lost_;
  LogWarning("lost the worker of ", device_.id, ": ", why);
  Dismiss();
}

absl::Status Lab::Restore(Bench bench) {
  if (worker_ != nullptr && worker_->HasExited()) Lose("it ended between two requests");
  Setup& setup = setups_[bench];
  if (setup.is_on_bench) return absl::OkStatus();
  worker::Request request;
  request.set_bench(static_cast<int>(bench));
  worker::Prepare& prepare = *request.mutable_prepare();
  prepare.set_problem(setup.problem);
  prepare.set_wide_index(setup.wide_index);
  prepare.set_special_values(setup.special_values);
  prepare.set_threads(setup.processors);
  prepare.set_compiler(device_.compiler);
  prepare.set_compiler_program(device_.host.compiler);
  prepare.set_budget_bytes(BudgetOf(bench, options_.scratch_bytes));
  for (const std::string& variant : setup.variants) {
    if (!setup.unbuilt.contains(variant)) prepare.add_variants(variant);
  }
  worker::Reply reply;
  const absl::Status status = Ask(request, reply, kPrepareTimeout);
  // These would tell a client that its own call, or the daemon's context, had failed.
  if (absl::IsDataLoss(status) || absl::IsDeadlineExceeded(status)) {
    return absl::InternalError(absl::StrCat("setting up ", setup.problem, ": ", status.message()));
  }
  SKUD_RETURN_IF_ERROR(status);
  for (const auto& entry : reply.unbuilt()) setup.unbuilt[entry.first] = entry.second;
  setup.plain_seconds = reply.plain_seconds();
  setup.is_on_bench = true;
  return absl::OkStatus();
}

absl::Status Lab::Prepare(Bench bench, const Task& task, bool special_values,
                          const std::vector<std::string>& variants) {
  Setup& setup = setups_[bench];
  const std::string problem = ToString(task.call.problem);
  if (setup.problem != problem || setup.wide_index != task.lowered.wide_index ||
      setup.special_values != special_values || setup.processors != task.device.processors) {
    setup = {problem, task.lowered.wide_index, special_values, task.device.processors};
  }
  setup.variants.insert(variants.begin(), variants.end());
  setup.is_on_bench = false;
  return Restore(bench);
}

absl::StatusOr<Trial> Lab::Try(Bench bench, const std::string& variant, bool timed) {
  SKUD_RETURN_IF_ERROR(Restore(bench));
  const Setup& setup = setups_[bench];
  if (setup.unbuilt.contains(variant)) {
    ++rejections_[Outcome::kUnbuilt];
    return Trial{
        .variant = variant, .outcome = Outcome::kUnbuilt, .detail = setup.unbuilt.at(variant)};
  }
  worker::Request request;
  request.set_bench(static_cast<int>(bench));
  *(timed ? request.mutable_time() : request.mutable_check()) = variant;
  std::optional<DeviceGate::Turn> turn;
  if (timed) turn.emplace(gate_, DeviceGate::User::kTiming);
  worker::Reply reply;
  absl::Status status =
      Ask(request, reply,
          options_.hang_timeout + absl::Seconds(kPlainRunsAllowed * setup.plain_seconds));

  Trial trial{.variant = variant,
              .time_us = reply.time_us(),
              .error = reply.error(),
              .detail = std::string(status.message())};
  if (absl::IsDeadlineExceeded(status)) {
    trial.outcome = Outcome::kHung;
  } else if (absl::IsDataLoss(status)) {
    trial.outcome = Outcome::kFaulted;
  } else if (absl::IsInternal(status) || absl::IsInvalidArgument(status)) {
    trial.outcome = Outcome::kUnbuilt;  // The driver or the launcher would not take it.
  } else if (!status.ok()) {
    return status;
  } else if (!reply.fault().empty()) {
    trial.outcome = Outcome::kWrong;
    trial.detail = reply.fault();
  }
  if (trial.outcome != Outcome::kTimed) ++rejections_[trial.outcome];
  for (const auto& entry : reply.binaries()) {
    binaries_.Remember(entry.first, std::make_shared<const std::string>(entry.second));
  }
  return trial;
}

absl::StatusOr<Trial> Lab::Check(Bench bench, const std::string& variant) {
  return Try(bench, variant, /*timed=*/false);
}

absl::StatusOr<Trial> Lab::Time(Bench bench, const std::string& variant) {
  return Try(bench, variant, /*timed=*/true);
}

absl::StatusOr<std::vector<std::string>> Lab::Discover(Bench bench) {
  SKUD_RETURN_IF_ERROR(Restore(bench));
  worker::Request request;
  request.set_bench(static_cast<int>(bench));
  request.set_discover(true);
  worker::Reply reply;
  // If the library crashes or hangs, the other candidates are still there to race.
  if (absl::Status status = Ask(request, reply, options_.hang_timeout); absl::IsCancelled(status))
    return status;
  return std::vector<std::string>(reply.variants().begin(), reply.variants().end());
}

absl::StatusOr<double> Lab::MeasureBandwidth() {
  // Our own default copy kernel, since a memcpy falls far short of what memory can do. It needs an
  // input and two outputs.
  // A CPU's memory is slow to touch for the first time, and streaming stores pass its cache by.
  const int64_t caches = device_.is_gpu() ? 4 : 2;
  const int64_t bytes =
      std::min(caches * device_.cache_bytes, BudgetOf(Bench::kProbe, options_.scratch_bytes) / 4) /
      16 * 16;
  SKUD_ASSIGN_OR_RETURN(Problem problem,
                        ParseProblem(absl::StrCat("contiguize c128:", bytes / 16)));
  SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), device_));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates,
                        catalog_.Candidates(task, /*at_most=*/1));
  const std::string variant = candidates.front().name();
  if (!setups_[Bench::kProbe].is_on_bench)
    SKUD_RETURN_IF_ERROR(Prepare(Bench::kProbe, task, false, {variant}));

  std::vector<double> samples_us;
  for (int i = 0; i < 3; ++i) {
    SKUD_ASSIGN_OR_RETURN(const Trial trial, Time(Bench::kProbe, variant));
    if (trial.outcome != Outcome::kTimed)
      return absl::InternalError(absl::StrCat("measuring bandwidth: ", trial.detail));
    samples_us.push_back(trial.time_us);
  }
  const double bandwidth = 2e6 * static_cast<double>(bytes) / TypicalTime(samples_us);
  best_bandwidth_ = std::max(best_bandwidth_, bandwidth);
  return bandwidth;
}

void Lab::Release(Bench bench) {
  setups_.erase(bench);
  if (worker_ == nullptr) return;
  worker::Request request;
  request.set_bench(static_cast<int>(bench));
  request.set_release(true);
  worker::Reply reply;
  Ask(request, reply, options_.hang_timeout).IgnoreError();  // A lost worker holds nothing either.
}

void Lab::Dismiss() {
  worker_.reset();
  for (auto& [bench, setup] : setups_) setup.is_on_bench = false;
}

}  // namespace skud
