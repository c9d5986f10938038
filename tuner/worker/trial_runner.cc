#include "tuner/worker/trial_runner.h"

#include <algorithm>

#include "core/base/log.h"
#include "core/base/status.h"
#include "kernels/ops.h"
#include "runtime/cpu/discovery.h"
#include "tuner/worker/budget.h"
#include "tuner/worker/channel.h"
#include "tuner/worker/devices.h"
#include "tuner/worker/evidence.h"
#include "tuner/worker/typical_time.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

using End = Exchange::End;

// A job gives up when it has lost more workers than this through no candidate's fault.
constexpr int kMostWorkersLost = 5;

// A job that someone waits for times beside other work once it has failed this often to get the
// device, or has had one sample spoilt this often.
constexpr int kMostCrowdedWaits = 20;
constexpr int kMostSpoilt = 4;

// A job on a GPU that no one waits for takes at most the first of these shares of its memory, and
// stops when less than the second is free. A program beside it may still be growing.
constexpr int64_t kUnaskedShare = 16;
constexpr int64_t kFreeShare = 4;

}  // namespace

TrialRunner::~TrialRunner() {
  if (worker_ == nullptr || is_confined_) return;
  worker::Request request;
  request.set_release(true);
  worker::Reply reply;
  if (Ask(subject_, request, reply).end == End::kAnswered) parts_.pool.Keep(std::move(worker_));
}

void TrialRunner::EndWorker() {
  worker_.reset();
  needs_fresh_worker_ = true;
  subject_.is_ready = probe_.is_ready = beside_.is_ready = false;
}

bool TrialRunner::Pause() { return is_awaited_ = context_.pause(); }

bool TrialRunner::IsUnasked() const { return !is_awaited_ && parts_.pool.device().is_gpu(); }

absl::Duration TrialRunner::AllowedOn(const Setup& setup) const {
  return TimeAllowed(parts_.options.hang_timeout, setup.plain_time);
}

Exchange TrialRunner::Ask(const Setup& setup, worker::Request& request, worker::Reply& reply) {
  request.set_place(setup.place);
  if (IsUnasked()) request.set_least_free_bytes(parts_.pool.device().memory_bytes / kFreeShare);
  Exchange exchange = worker_->Ask(request, reply, {parts_.options.budget, AllowedOn(setup)},
                                   context_.stop, [&] { ++*context_.progress; });
  if (exchange.end == End::kAnswered) {
    has_yielded_ = has_yielded_ || (IsUnasked() && absl::IsResourceExhausted(StatusOf(reply)));
    return exchange;
  }
  EndWorker();
  if (exchange.end == End::kCancelled) return exchange;
  LogWarning("lost the worker of ", parts_.pool.device().id, ": ", exchange.why);
  parts_.pool.Note([&](WorkerPool::Record& record) {
    ++record.workers_lost;
    if (exchange.end == End::kHardwareError) record.hardware_error = exchange.why;
  });
  return exchange;
}

// For a worker that was lost through no candidate's fault. OK if the request is worth repeating.
absl::Status TrialRunner::CountLostWorker(const Exchange& exchange) {
  if (exchange.end == End::kCancelled) return absl::CancelledError();
  if (exchange.end == End::kSettingUpOverdue)
    return absl::ResourceExhaustedError(exchange.why + ", which is the daemon's --tuning-budget");
  if (++workers_lost_ <= kMostWorkersLost) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(parts_.pool.device().id, " lost ", workers_lost_,
                                         " workers through no kernel's fault: ", exchange.why));
}

worker::Request TrialRunner::RequestFor(const Setup& setup) const {
  DeviceInfo device = parts_.pool.device();
  device.cublas = setup.cublas;
  worker::Request request;
  worker::Prepare& prepare = *request.mutable_prepare();
  prepare.set_problem(setup.problem);
  prepare.set_wide_index(setup.wide_index);
  prepare.set_values(static_cast<int>(setup.values));
  ToProto(device.is_gpu() ? device : WithThreads(device, setup.processors),
          *prepare.mutable_device());
  prepare.mutable_later()->Add(setup.later.begin(), setup.later.end());
  prepare.set_budget_bytes(
      std::min(setup.budget_bytes, IsUnasked() ? device.memory_bytes / kUnaskedShare : INT64_MAX));
  for (const std::string& variant : setup.variants) {
    if (!setup.unbuilt.contains(variant)) prepare.add_variants(variant);
  }
  if (is_confined_) prepare.set_memory_cap_bytes(MemoryCapFor(parts_.options, device));
  for (const auto& [path, text] : setup.op->source.files) {
    worker::File& file = *prepare.add_source_files();
    file.set_path(path);
    file.set_text(text);
  }
  if (const std::optional<DeviceInfo>& cpu = parts_.options.reference_cpu; cpu.has_value())
    ToProto(*cpu, *prepare.mutable_reference_cpu());
  prepare.set_wants_binaries(context_.used != nullptr);
  prepare.set_own_includes(setup.op->source.own_includes);
  prepare.set_all_includes(setup.op->source.all_includes);
  return request;
}

// It runs the plain variant, and checks it against the reference.
absl::Status TrialRunner::Restore(Setup& setup) {
  while (!setup.is_ready) {
    if (worker_ == nullptr) {
      SKUD_ASSIGN_OR_RETURN(worker_,
                            parts_.pool.Acquire(needs_fresh_worker_, cublas_, context_.is_idle));
      run_by_worker_ = needs_fresh_worker_ ? std::set<std::string>{} : std::set<std::string>{""};
    }
    worker::Request request = RequestFor(setup);
    worker::Reply reply;
    if (const Exchange exchange = Ask(setup, request, reply); exchange.end != End::kAnswered) {
      if (exchange.end == End::kFaulted && exchange.activity == Activity::kRunningReference) {
        return Invalid("the reference faulted on ", setup.problem, ": ", exchange.why,
                       AreSingular(setup.values) ? Describe(setup.values)
                                                 : "; an operand that holds indices needs a range, "
                                                   "as in \"i32[N] from 0 to N - 1\"");
      }
      SKUD_RETURN_IF_ERROR(CountLostWorker(exchange));
      continue;
    }
    SKUD_RETURN_IF_ERROR(StatusOf(reply));
    for (const auto& entry : reply.unbuilt()) setup.unbuilt[entry.first] = entry.second;
    for (const auto& entry : reply.binaries())
      (*context_.used)[entry.first] = std::make_shared<const std::string>(entry.second);
    setup.plain = reply.plain();
    setup.plain_time = absl::Seconds(reply.plain_seconds());
    setup.is_ready = true;
  }
  return absl::OkStatus();
}

absl::Status TrialRunner::Prepare(Setup& setup, const Task& task, Values values,
                                  const Names& variants, const Names& later) {
  const std::string problem = ToString(task.call.problem);
  if (setup.problem != problem || setup.wide_index != task.wide_index || setup.values != values) {
    setup = {setup.place, setup.budget_bytes,     problem,      task.wide_index,
             values,      task.device.processors, task.call.op, task.device.cublas};
  }
  if (parts_.catalog.MayCallLibrary(task)) cublas_ = task.device.cublas.path;
  if (worker_ != nullptr && cublas_ && *cublas_ != worker_->cublas()) EndWorker();
  // Only a worker that has just started can be capped whole, with its compilers.
  if (task.precautions().runs_confined && !std::exchange(is_confined_, true)) EndWorker();
  setup.variants.insert(variants.begin(), variants.end());
  setup.later = later;
  setup.is_ready = false;
  return Restore(setup);
}

absl::Status TrialRunner::Prepare(const Task& task, Values values, const Names& variants,
                                  const Names& later) {
  return Prepare(subject_, task, values, variants, later);
}

Trial TrialRunner::Rejected(Trial trial) const {
  parts_.pool.Note([&](WorkerPool::Record& record) { ++record.rejections[trial.outcome]; });
  return trial;
}

absl::StatusOr<Trial> TrialRunner::TrialOf(const std::string& variant, const worker::Reply& reply) {
  SKUD_RETURN_IF_ERROR(StatusOf(reply));
  if (!reply.refusal().empty())
    return Rejected({.variant = variant, .outcome = Outcome::kUnbuilt, .detail = reply.refusal()});
  if (!reply.fault().empty()) {
    EndWorker();  // It may have written on what the next candidate would be judged by.
    return Rejected({.variant = variant,
                     .outcome = Outcome::kWrong,
                     .error = reply.error(),
                     .detail = reply.fault()});
  }
  for (const auto& entry : reply.binaries())
    parts_.binaries.Remember(entry.first, std::make_shared<const std::string>(entry.second));
  return Trial{.variant = variant, .time_us = reply.time_us(), .error = reply.error()};
}

absl::StatusOr<Trial> TrialRunner::Try(Setup& setup, const std::string& variant, bool timed) {
  while (true) {
    SKUD_RETURN_IF_ERROR(Restore(setup));
    if (const auto log = setup.unbuilt.find(variant); log != setup.unbuilt.end())
      return Rejected({.variant = variant, .outcome = Outcome::kUnbuilt, .detail = log->second});
    run_by_worker_.insert(variant);
    Strike strike{.earlier = strikes_[variant],
                  .was_alone = run_by_worker_.size() == 1,
                  .is_plain = variant == setup.plain};
    worker::Request request;
    *(timed ? request.mutable_time() : request.mutable_check()) = variant;
    worker::Reply reply;
    const Exchange exchange = Ask(setup, request, reply);
    spent_ += exchange.spent;
    if (exchange.end == End::kAnswered) return TrialOf(variant, reply);
    const bool is_overdue = exchange.end == End::kCandidateOverdue;
    // Its threads may only have been starved, so it is judged at the usual priority.
    if (is_overdue && std::exchange(context_.is_idle, false)) continue;
    if (!is_overdue && exchange.end != End::kFaulted) {
      SKUD_RETURN_IF_ERROR(CountLostWorker(exchange));
      continue;
    }

    ++strikes_[variant];
    if (is_overdue) strike.allowed_then = AllowedOn(setup);
    SKUD_RETURN_IF_ERROR(Restore(setup));
    if (is_overdue) strike.allowed_now = AllowedOn(setup);
    const Ruling ruling = Judge(strike);
    if (ruling == Ruling::kCondemn) {
      return Rejected(
          {.variant = variant,
           .outcome = is_overdue ? Outcome::kHung : Outcome::kFaulted,
           .detail = absl::StrCat(exchange.why, ", twice, while the ",
                                  setup.op->reference_program ? "reference" : "plain variant",
                                  " was well")});
    }
    if (ruling == Ruling::kSetAside) {
      return Trial{.variant = variant,
                   .outcome = Outcome::kPruned,
                   .detail = exchange.why + ", which may not be its own doing"};
    }
  }
}

absl::StatusOr<Trial> TrialRunner::Check(const std::string& variant) {
  Pause();
  return Try(subject_, variant, /*timed=*/false);
}

absl::StatusOr<Trial> TrialRunner::CheckBeside(const Scenario& scenario,
                                               const std::string& variant) {
  beside_.budget_bytes = BytesForSmallJobs(parts_.options);
  SKUD_RETURN_IF_ERROR(Prepare(beside_, scenario.task, scenario.values, {variant}, {}));
  return Try(beside_, variant, /*timed=*/false);
}

void TrialRunner::Drop(const std::string& variant) {
  subject_.variants.erase(variant);
  beside_.variants.erase(variant);
}

absl::StatusOr<Trial> TrialRunner::Sample(Setup& setup, const std::string& variant) {
  DeviceGate& gate = parts_.pool.gate();
  for (int spoilt = 0; spoilt < kMostSpoilt && crowded_waits_ < kMostCrowdedWaits;) {
    const bool is_awaited = Pause();
    SKUD_RETURN_IF_ERROR(Restore(setup));
    if (context_.stop.stop_requested()) return absl::CancelledError();
    if (!gate.BeginSample(context_.stop)) {
      if (is_awaited) ++crowded_waits_;
      continue;
    }
    absl::StatusOr<Trial> trial = Try(setup, variant, /*timed=*/true);
    if (gate.EndSample() || !trial.ok() || trial->outcome != Outcome::kTimed) return trial;
    ++spoilt;
  }
  crowded_waits_ = kMostCrowdedWaits;
  was_crowded_ = true;
  Pause();
  return Try(setup, variant, /*timed=*/true);
}

absl::StatusOr<std::vector<std::string>> TrialRunner::Discover() {
  while (true) {
    SKUD_RETURN_IF_ERROR(Restore(subject_));
    worker::Request request;
    request.set_discover(true);
    worker::Reply reply;
    const Exchange exchange = Ask(subject_, request, reply);
    // If the library crashes or hangs, the other candidates are still there to race.
    if (exchange.end == End::kAnswered || exchange.end == End::kFaulted ||
        exchange.end == End::kCandidateOverdue)
      return std::vector<std::string>(reply.variants().begin(), reply.variants().end());
    SKUD_RETURN_IF_ERROR(CountLostWorker(exchange));
  }
}

absl::StatusOr<double> TrialRunner::MeasureBandwidth() {
  // A CPU's memory is slow to touch for the first time, and streaming stores pass its cache by. A
  // GPU that is nearly full, as one beside an inference server is, gets a shorter copy or none.
  const DeviceInfo& device = parts_.pool.device();
  probe_.budget_bytes = BytesForSmallJobs(parts_.options);
  for (int64_t caches = device.is_gpu() ? 4 : 2; caches >= 2; caches /= 2) {
    absl::StatusOr<double> bandwidth =
        TimeCopy(std::min(caches * device.cache_bytes, probe_.budget_bytes / 4) / 16 * 16);
    if (!device.is_gpu() || !absl::IsResourceExhausted(bandwidth.status())) return bandwidth;
  }
  return 0;
}

// By our own default kernel, since a memcpy falls far short of what memory can do. It needs an
// input and two outputs.
absl::StatusOr<double> TrialRunner::TimeCopy(int64_t bytes) {
  const DeviceInfo& device = parts_.pool.device();
  SKUD_ASSIGN_OR_RETURN(Problem problem,
                        ParseProblem(absl::StrCat("contiguize c128:", bytes / 16)));
  SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), device));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates,
                        parts_.catalog.Candidates(task, /*at_most=*/1));
  const std::string variant = candidates.front().name();
  SKUD_RETURN_IF_ERROR(Prepare(probe_, task, Values::kRandom, {variant}, {}));

  std::vector<double> samples_us;
  for (int i = 0; i < 3; ++i) {
    SKUD_ASSIGN_OR_RETURN(const Trial trial, Sample(probe_, variant));
    if (trial.outcome != Outcome::kTimed)
      return absl::InternalError(absl::StrCat("measuring bandwidth: ", trial.detail));
    samples_us.push_back(trial.time_us);
  }
  const double bandwidth = 2e6 * static_cast<double>(bytes) / TypicalTime(samples_us);
  parts_.pool.Note([&](WorkerPool::Record& record) {
    record.best_bandwidth = std::max(record.best_bandwidth, bandwidth);
  });
  return bandwidth;
}

}  // namespace skud
