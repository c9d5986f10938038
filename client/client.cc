#include "skud/client.h"

#include <unistd.h>

#include <cstdlib>

#include "client/client_state.h"
#include "client/fork_guard.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/base/status.h"

namespace skud {

Result<Client> Client::Connect(const ClientOptions& options) {
  return Publish([&]() -> absl::StatusOr<Client> {
    SKUD_ASSIGN_OR_RETURN(auto connection, Connection::Create(options));
    return Client(MakeParentOwned<State>(std::move(connection), options.plan_cache_size));
  }());
}

absl::StatusOr<Plan> Client::State::PlanFor(std::string_view problem, const CallOptions& options,
                                            int threads, absl::string_view origin, const Ask& ask) {
  std::string key = absl::StrCat(origin, "\n", threads, "\n", options.device, "\n", options.variant,
                                 "\n", absl::string_view(problem.data(), problem.size()));
  {
    const ForkLock lock;
    if (const Plan* known = plans.Find(key)) return *known;
  }
  v1::PlanRequest request;
  request.set_problem(problem.data(), problem.size());
  request.set_device(options.device);
  request.set_variant(options.variant);
  request.set_threads(threads);
  request.set_on_miss(static_cast<v1::OnMiss>(options.on_miss.value_or(OnMiss::kDefault)));
  SKUD_RETURN_IF_ERROR(CheckText({request.problem(), request.device(), request.variant()}));
  SKUD_ASSIGN_OR_RETURN(v1::PlanResponse response, ask(request));

  const bool was_tuned = response.plan().source() == v1::PLAN_SOURCE_TUNED;
  v1::Plan later;
  if (was_tuned) {  // The next caller will not have waited.
    later = response.plan();
    later.set_source(v1::PLAN_SOURCE_CACHE);
  }
  Plan plan = MakePlan(std::move(*response.mutable_plan()));
  if (plan.source() != PlanSource::kDefault && !plan.provisional()) {
    Plan remembered = was_tuned ? MakePlan(std::move(later)) : plan;
    const ForkLock lock;
    plans.Put(std::move(key), std::move(remembered));
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<Connection>> Client::State::TrustedConnection(
    const std::string& trusted_user, Connection::Timeout timeout, const Connection* lost) {
  const std::string key = absl::StrCat(geteuid(), " ", trusted_user, " ",
                                       absl::NullSafeStringView(std::getenv("SKUD_TRUSTED_USER")));
  std::shared_ptr<Connection> old;
  {
    const ForkLock lock;
    old = trusted[key];
  }
  if (old != nullptr && old.get() != lost) return old;
  SKUD_ASSIGN_OR_RETURN(std::shared_ptr<Connection> made,
                        connection->Trusted(trusted_user, timeout));
  const ForkLock lock;
  old = std::exchange(trusted[key], made);  // It is dropped after the lock.
  return made;
}

Result<Plan> Client::GetPlan(std::string_view problem, const CallOptions& options) const {
  return Publish(state_->PlanFor(
      problem, options, /*threads=*/0, /*origin=*/"", [&](const v1::PlanRequest& request) {
        return state_->connection->Call(&Connection::Stub::Plan, request, options.timeout);
      }));
}

void Client::ClearPlanCache() const {
  const ForkLock lock;
  state_->plans.Clear();
}

Result<std::vector<Plan>> Client::Tune(const std::vector<std::string>& problems,
                                       const CallOptions& options, const Progress& progress) const {
  return TuneWithin({}, problems, options, progress);
}

Result<std::vector<Plan>> Client::TuneWithin(const SearchOptions& search,
                                             const std::vector<std::string>& problems,
                                             const CallOptions& options,
                                             const Progress& progress) const {
  v1::TuneRequest request;
  request.set_trials(search.trials);
  request.set_seconds(std::chrono::duration<double>(search.time).count());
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
        if (!response.has_plan()) return absl::OkStatus();
        plans.push_back(MakePlan(std::move(*response.mutable_plan())));
        if (progress) progress(plans.back(), plans.size(), problems.size());
        return absl::OkStatus();
      }));
  if (options.force) ClearPlanCache();
  return plans;
}

}  // namespace skud
