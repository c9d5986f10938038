#include "server/rpc/autotune_call.h"

#include <cmath>
#include <condition_variable>
#include <thread>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/plan/function.h"
#include "proto/decisions.h"
#include "proto/schema.h"
#include "runtime/cpu/discovery.h"

namespace skud {
namespace {

constexpr absl::Duration kUsualWait = absl::Minutes(10);
constexpr absl::Duration kUsualStep = absl::Minutes(5);
constexpr size_t kMostDetailBytes = 400;

absl::StatusOr<absl::Duration> DurationOf(double seconds, absl::Duration usual) {
  if (seconds >= 0) return seconds > 0 ? absl::Seconds(seconds) : usual;
  return Invalid("a function cannot be given ", seconds, " seconds");
}

absl::StatusOr<Key> KeyOf(const Node& node, const v1::Function& function) {
  const int capability = function.compute_capability();
  if (!function.gpu_model().empty()) {
    SKUD_ASSIGN_OR_RETURN(const Arch arch, ParseArch(absl::StrCat("sm", capability)));
    return FunctionKey(function.problem(), function.gpu_model(),
                       capability == 90 ? Arch::kSm90a : arch);
  }
  const DeviceInfo& cpu = node.inventory.devices.back();
  const bool has_fewer = function.threads() > 0 && function.threads() < cpu.processors;
  return FunctionKey(function.problem(),
                     has_fewer ? WithThreads(cpu, function.threads()).model : cpu.model, cpu.arch);
}

absl::StatusOr<Configurations> ConfigurationsOf(const v1::Function& function) {
  const auto listed = [](const auto& texts) { return std::vector(texts.begin(), texts.end()); };
  if (function.parameters().empty() && function.restrictions().empty())
    return Configurations::OfList(listed(function.configurations()));
  if (!function.configurations().empty())
    return Invalid("a function has a list of configurations or a grid, not both");
  std::vector<Configurations::Values> grid;
  for (const auto& parameter : function.parameters())
    grid.emplace_back(parameter.name(), listed(parameter.values()));
  return Configurations::OfGrid(grid, listed(function.restrictions()));
}

absl::StatusOr<FunctionQuery> FunctionQueryOf(const Node& node, const v1::Function& function) {
  FunctionQuery query{
      .problem = absl::StrJoin(SplitWords(function.problem()), " "),
      .environment = {function.environment().kernels(), function.environment().compiler()},
      .can_try = !function.cannot_try()};
  SKUD_ASSIGN_OR_RETURN(query.key, KeyOf(node, function));
  SKUD_RETURN_IF_ERROR(CheckEnvironment(query.environment));
  if (query.environment == AnyEnvironment()) return Invalid("* is no function's environment");
  SKUD_ASSIGN_OR_RETURN(query.configurations, ConfigurationsOf(function));
  SKUD_ASSIGN_OR_RETURN(query.budget, SearchBudget::Stated(function.trials(), function.seconds()));
  SKUD_ASSIGN_OR_RETURN(query.wait, DurationOf(function.wait_s(), kUsualWait));
  return query;
}

absl::StatusOr<StepReport> ReadReport(const v1::StepReport& report, TrialStep step) {
  if (report.outcome() == v1::OUTCOME_UNSPECIFIED)
    return absl::AbortedError("the caller gave the tuning up");
  if (!v1::Outcome_IsValid(report.outcome())) return Invalid("a report has an unknown outcome");
  const bool needs_time = step == TrialStep::kTime && report.outcome() == v1::OUTCOME_TIMED;
  if (needs_time && !(std::isfinite(report.time_us()) && report.time_us() >= 0))
    return Invalid("a step cannot take ", report.time_us(), " us");
  return StepReport{static_cast<Outcome>(report.outcome()), report.result(),
                    std::isfinite(report.error()) ? report.error() : 1e30, report.time_us(),
                    AsUtf8(report.detail().substr(0, kMostDetailBytes))};
}

// Has the client take steps, and hangs up on one that takes too long. Until then it counts
// progress, which keeps the key's lease.
class RemoteSteps {
 public:
  RemoteSteps(const AutotuneStream& stream, absl::Duration limit)
      : stream_(stream), limit_(limit) {}

  const Progress& progress() const { return progress_; }

  absl::StatusOr<StepReport> Take(TrialStep step, const Variant& variant) {
    if (!watcher_.joinable()) watcher_ = std::jthread(std::bind_front(&RemoteSteps::Watch, this));
    v1::AutotuneResponse response;
    response.set_step(static_cast<v1::AutotuneResponse::Step>(step));
    response.set_configuration(ConfigurationOf(variant));
    SKUD_RETURN_IF_ERROR(stream_.send(response));
    due_ns_ = absl::ToUnixNanos(SteadyNow() + limit_);
    v1::AutotuneRequest request;
    const bool has_answered = stream_.read(request);
    due_ns_ = INT64_MAX;
    if (has_answered) return ReadReport(request.report(), step);
    if (!has_hung_) return StepReport{.outcome = Outcome::kFaulted, .detail = "its process ended"};
    return StepReport{.outcome = Outcome::kHung,
                      .detail = "it took over " + absl::FormatDuration(limit_)};
  }

 private:
  void Watch(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (absl::ToUnixNanos(SteadyNow()) < due_ns_) {
      ++*progress_;
      never.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
      if (stop.stop_requested()) return;
    }
    has_hung_ = true;
    stream_.hang_up();
  }

  const AutotuneStream& stream_;
  const absl::Duration limit_;
  const Progress progress_ = std::make_shared<std::atomic<int64_t>>(1);
  std::atomic<int64_t> due_ns_ = INT64_MAX;  // Of the step under way.
  std::atomic<bool> has_hung_ = false;
  std::jthread watcher_;  // Last, since it uses the rest.
};

}  // namespace

absl::Status Autotune(Node& node, const Deadline& deadline, const AutotuneStream& stream) {
  v1::AutotuneRequest request;
  if (!stream.read(request) || !request.has_function())
    return Invalid("the first message must have the function");
  SKUD_ASSIGN_OR_RETURN(const FunctionQuery query, FunctionQueryOf(node, request.function()));
  SKUD_ASSIGN_OR_RETURN(const absl::Duration limit,
                        DurationOf(request.function().step_s(), kUsualStep));
  RemoteSteps steps(stream, limit);
  SKUD_ASSIGN_OR_RETURN(const FunctionAnswer answer,
                        node.functions.Decide(query, {std::bind_front(&RemoteSteps::Take, &steps),
                                                      deadline.check, steps.progress()}));

  v1::AutotuneResponse response;
  response.set_step(v1::AutotuneResponse::STEP_USE);
  response.set_configuration(ConfigurationOf(answer.decision.variant));
  ToProto(answer.decision, *response.mutable_plan());
  response.mutable_plan()->set_source(static_cast<v1::PlanSource>(answer.source));
  response.mutable_plan()->set_note(answer.note);
  for (const Trial& trial : answer.decision.trials)
    ToProto(answer.decision, trial, *response.add_trials());
  return stream.send(response);
}

}  // namespace skud
