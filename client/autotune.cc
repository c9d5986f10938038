#include <exception>

#include "absl/strings/str_join.h"
#include "client/client_state.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/plan/function.h"
#include "proto/schema.h"

namespace skud {
namespace {

using NextRequest = absl::StatusOr<std::optional<std::string>>;

double SecondsIn(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

v1::AutotuneRequest RequestFor(const TunedFunction& function) {
  v1::AutotuneRequest request;
  v1::Function& stated = *request.mutable_function();
  stated.set_problem(AsUtf8(function.problem));
  std::string all;  // Another space is another environment.
  for (const Configuration& one : function.configurations) {
    stated.add_configurations(AsUtf8(absl::StrJoin(one, ",", absl::PairFormatter("="))));
    absl::StrAppend(&all, *stated.configurations().rbegin(), "\n");
  }
  for (const auto& [name, values] : function.parameters) {
    v1::Function::Parameter& parameter = *stated.add_parameters();
    parameter.set_name(AsUtf8(name));
    for (const std::string& value : values) parameter.add_values(AsUtf8(value));
    absl::StrAppend(&all, name, "=", absl::StrJoin(values, ","), "\n");
  }
  for (const std::string& text : function.restrictions) stated.add_restrictions(AsUtf8(text));
  stated.mutable_environment()->set_kernels(
      Digest(absl::StrCat(function.source, "\n", all, absl::StrJoin(function.restrictions, "\n"))));
  stated.mutable_environment()->set_compiler(function.compiler.empty() ? "unstated"
                                                                       : AsUtf8(function.compiler));
  stated.set_gpu_model(AsUtf8(function.gpu_model));
  stated.set_compute_capability(function.compute_capability);
  stated.set_threads(Client::CpuThreads());
  stated.set_trials(function.trials);
  stated.set_seconds(SecondsIn(function.time));
  stated.set_wait_s(std::max(SecondsIn(function.wait), 1e-3));
  stated.set_step_s(SecondsIn(function.step_limit));
  return request;
}

}  // namespace

Result<FunctionChoice> Client::Autotune(
    const TunedFunction& function,
    const std::function<StepResult(FunctionStep, const Configuration&)>& take) const {
  std::optional<FunctionChoice> choice;
  std::exception_ptr thrown;
  const auto reply = [&](const std::string& bytes) -> NextRequest {
    v1::AutotuneResponse response;
    if (!response.ParseFromString(bytes))
      return absl::InternalError("the daemon's answer is malformed");
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseConfiguration(response.configuration()));
    const Configuration configuration(variant.macros.begin(), variant.macros.end());
    if (response.step() == v1::AutotuneResponse::STEP_USE) {
      choice = {configuration, MakePlan(std::move(*response.mutable_plan()))};
      return std::nullopt;
    }
    v1::AutotuneRequest request;
    v1::StepReport& report = *request.mutable_report();
    try {
      const StepResult result = take(static_cast<FunctionStep>(response.step()), configuration);
      report.set_outcome(static_cast<v1::Outcome>(result.verdict));
      report.set_result(result.result);
      report.set_time_us(result.time_us);
      report.set_detail(AsUtf8(result.detail));
    } catch (...) {
      thrown = std::current_exception();
    }
    return request.SerializeAsString();
  };
  v1::AutotuneRequest first = RequestFor(function);
  first.mutable_function()->set_cannot_try(!take);
  const absl::Status status = state_->connection->Autotune(first.SerializeAsString(), reply);
  if (thrown) std::rethrow_exception(thrown);
  if (choice) return *std::move(choice);
  return Publish(status.ok() ? absl::InternalError("the daemon gave no answer") : status);
}

Status Client::Autotune(
    std::string_view request,
    const std::function<std::string(const std::string& response)>& reply) const {
  const auto encoded = [](const std::string& json) {
    const ForkLock lock;
    return FromJson("skud.v1.AutotuneRequest", json);
  };
  const auto decoded = [](const std::string& bytes) {
    const ForkLock lock;
    return ToJson("skud.v1.AutotuneResponse", bytes, /*indented=*/false);
  };
  const absl::StatusOr<std::string> first = encoded(std::string(request));
  SKUD_PUBLISH_IF_ERROR(first.status());
  return Publish(state_->connection->Autotune(*first, [&](const std::string& bytes) -> NextRequest {
    const std::string next = reply(decoded(bytes));
    if (next.empty()) return std::nullopt;
    SKUD_ASSIGN_OR_RETURN(std::string answer, encoded(next));
    return answer;
  }));
}

}  // namespace skud
