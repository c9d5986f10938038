#include "skud/client.h"

#include "client/client_state.h"
#include "client/fork_guard.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/status.h"

namespace skud {

Result<Client> Client::Connect(const ClientOptions& options) {
  return Publish([&]() -> absl::StatusOr<Client> {
    SKUD_ASSIGN_OR_RETURN(auto connection, Connection::Create(options));
    SKUD_RETURN_IF_ERROR(connection->Call(&Connection::Stub::Ping, v1::PingRequest()).status());
    return Client(MakeParentOwned<State>(std::move(connection), options.plan_cache_size));
  }());
}

Result<Plan> Client::GetPlan(std::string_view problem, const CallOptions& options) const {
  SKUD_PUBLISH_IF_ERROR(CheckNotForked());  // Another thread may have held the lock at the fork.
  std::string key = absl::StrCat(options.device, "\n", options.variant, "\n",
                                 absl::string_view(problem.data(), problem.size()));
  {
    const std::lock_guard lock(state_->mutex);
    if (const Plan* known = state_->plans.Find(key)) return *known;
  }
  v1::PlanRequest request;
  request.set_problem(problem.data(), problem.size());
  request.set_device(options.device);
  request.set_variant(options.variant);
  request.set_on_miss(static_cast<v1::OnMiss>(options.on_miss.value_or(OnMiss::kDefault)));
  SKUD_PUBLISH_IF_ERROR(CheckText({request.problem(), request.device(), request.variant()}));
  absl::StatusOr<v1::PlanResponse> response =
      state_->connection->Call(&Connection::Stub::Plan, request, options.timeout);
  if (!response.ok()) return Publish(response.status());

  Plan plan = MakePlan(std::move(*response->mutable_plan()));
  if (plan.source() != PlanSource::kDefault && !plan.provisional()) {
    Plan remembered = plan;
    if (plan.source() == PlanSource::kTuned) {  // The next caller will not have waited.
      v1::Plan message = plan.state_->message;
      message.set_source(v1::PLAN_SOURCE_CACHE);
      remembered = MakePlan(std::move(message));
    }
    const std::lock_guard lock(state_->mutex);
    state_->plans.Put(std::move(key), std::move(remembered));
  }
  return plan;
}

void Client::ClearPlanCache() const {
  if (IsForkedChild()) return;
  const std::lock_guard lock(state_->mutex);
  state_->plans.Clear();
}

Result<std::vector<Plan>> Client::Tune(const std::vector<std::string>& problems,
                                       const CallOptions& options, const Progress& progress) const {
  v1::TuneRequest request;
  request.set_device(options.device);
  request.set_force(options.force);
  for (const std::string& problem : problems) {
    const std::string label = absl::StrCat("problem ", request.items_size());
    SKUD_PUBLISH_IF_ERROR(InContext(label, CheckText({problem, options.device})));
    v1::TuneRequest::Item& item = *request.add_items();
    item.set_problem(problem);
    item.set_label(label);
  }
  std::vector<Plan> plans;
  SKUD_PUBLISH_IF_ERROR(state_->connection->Read(
      &Connection::Stub::Tune, request, options.timeout, [&](v1::TuneResponse& response) {
        plans.push_back(MakePlan(std::move(*response.mutable_plan())));
        if (progress) progress(plans.back(), plans.size(), problems.size());
        return absl::OkStatus();
      }));
  if (options.force) ClearPlanCache();
  return plans;
}

}  // namespace skud
