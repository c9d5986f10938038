#include "server/rpc/plan_calls.h"

#include <algorithm>
#include <deque>
#include <set>

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/conversions.h"
#include "proto/decisions.h"
#include "server/rpc/queries.h"
#include "tuner/verify/condemnations.h"

namespace skud {
namespace {

// Enough of a workload is queued at once to keep every GPU busy, and too little to fill the queue.
constexpr size_t kTuneWindow = 64;

template <typename Request>
PlanQuery WaitingQuery(const std::string& problem, const Request& request) {
  PlanQuery query = QueryOf(problem, request.device(), request.caller());
  query.on_miss = OnMiss::kWait;
  query.threads = request.threads();
  return query;
}

// Looks among the decisions of the same problem under looser contracts.
absl::Status FindExcluded(Node& node, const Task& task, double time_us,
                          v1::ExplainResponse& response) {
  const Contract& stated = task.call.problem.contract;
  for (int choices = 0; choices < 32; ++choices) {
    Problem looser = task.call.problem;
    if ((choices & 1) != 0)
      looser.contract = {.allow_tf32 = stated.allow_tf32,
                         .deterministic = stated.deterministic,
                         .allow_winograd = stated.allow_winograd,
                         .allow_i8 = stated.allow_i8};
    if ((choices & 2) != 0) looser.contract.allow_tf32 = true;
    if ((choices & 16) != 0) looser.contract.allow_i8 = true;
    if ((choices & 4) != 0) looser.contract.deterministic = false;
    if ((choices & 8) != 0) looser.contract.allow_winograd = true;
    SKUD_ASSIGN_OR_RETURN(const Task other, MakeTaskLike(task, looser));
    SKUD_ASSIGN_OR_RETURN(const std::optional<Decision> decision,
                          FindUsable(other, node.catalog, *node.store));
    if (!decision || decision->time_us >= time_us ||
        node.catalog.Find(task, decision->variant).ok())
      continue;
    time_us = decision->time_us;
    // What breaks no term outright sums in another order than the contract fixes.
    response.mutable_excluded()->set_term(
        BrokenTerm(stated, decision->sku, decision->workspace_bytes)
            .value_or(!stated.fixes_order()
                          ? task.key.contract
                          : (stated.bit_stable ? "bit_stable=true" : "batch_invariant=true")));
    response.mutable_excluded()->set_variant(decision->variant.name());
    response.mutable_excluded()->set_time_us(time_us);
  }
  return absl::OkStatus();
}

// Of the problem that was measured, which has the task's key.
double FlopsOf(const Decision& decision, const Task& task) {
  absl::StatusOr<Problem> problem = ParseProblem(decision.problem);
  if (!problem.ok()) return 0;
  const absl::StatusOr<Task> measured = MakeTaskLike(task, *std::move(problem));
  return measured.ok() ? measured->computation->summary.flops : 0;
}

// While its caller waits, it sends `response` with each change in the key's search.
Deadline Reporting(const Node& node, const Key& key, const Deadline& deadline,
                   v1::TuneResponse response, const Send<v1::TuneResponse>& send) {
  const auto check = [&, key, response, last = SearchProgress()]() mutable {
    const SearchProgress now = node.tuner.ProgressOf(key);
    if (std::exchange(last, now) == now || now.most_trials == 0) return deadline.check();
    response.mutable_search()->set_trials(now.trials);
    response.mutable_search()->set_most_trials(now.most_trials);
    response.mutable_search()->set_best_time_us(now.best_time_us);
    return send(response);
  };
  return {check, deadline.settle_at};
}

}  // namespace

absl::StatusOr<OnMiss> ReadOnMiss(v1::OnMiss on_miss) {
  if (!v1::OnMiss_IsValid(on_miss)) return Invalid("unknown on_miss ", static_cast<int>(on_miss));
  return on_miss == v1::ON_MISS_UNSPECIFIED ? OnMiss::kDefault : static_cast<OnMiss>(on_miss);
}

absl::Status GetPlan(Node& node, const v1::PlanRequest& request, const Deadline& deadline,
                     v1::PlanResponse& response) {
  PlanQuery query = WaitingQuery(request.problem(), request);
  SKUD_ASSIGN_OR_RETURN(query.on_miss, ReadOnMiss(request.on_miss()));
  query.variant = request.variant();
  query.library = request.library();
  SKUD_ASSIGN_OR_RETURN(const auto served, node.planner.Plan(query, deadline));
  ToProto(served->plan, *response.mutable_plan());
  return absl::OkStatus();
}

absl::Status PlanAll(Node& node, const v1::PlanAllRequest& request, const Deadline& deadline,
                     v1::PlanAllResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const OnMiss on_miss, ReadOnMiss(request.on_miss()));
  for (const std::string& problem : request.problems()) {
    v1::Plan& plan = *response.add_plans();
    if (node.options.clock() > deadline.settle_at) continue;
    SKUD_RETURN_IF_ERROR(deadline.check());
    PlanQuery query = WaitingQuery(problem, request);
    query.on_miss = on_miss;
    if (const auto served = node.planner.Plan(query, deadline); served.ok())
      ToProto((*served)->plan, plan);
  }
  return absl::OkStatus();
}

absl::Status Tune(Node& node, const v1::TuneRequest& request, const Deadline& deadline,
                  const Send<v1::TuneResponse>& send) {
  const auto labelled = [&](int i, const auto& result) {
    return request.items(i).label().empty() ? result : InContext(request.items(i).label(), result);
  };
  SKUD_RETURN_IF_ERROR(node.planner.FindDevice(request.device()).status());
  SKUD_ASSIGN_OR_RETURN(const SearchBudget budget,
                        SearchBudget::Stated(request.trials(), request.seconds()));
  std::vector<PlanQuery> queries;
  std::set<std::string> keys;
  for (int i = 0; i < request.items_size(); ++i) {
    PlanQuery& query = queries.emplace_back(WaitingQuery(request.items(i).problem(), request));
    query.budget = budget;
    SKUD_ASSIGN_OR_RETURN(const Task task, labelled(i, node.planner.Check(query)));
    query.force = request.force() && keys.insert(ToString(task.key)).second;
  }

  std::deque<PlanLookup> lookups;
  for (int done = 0, begun = 0; done < request.items_size(); lookups.pop_front()) {
    for (; begun < request.items_size() && lookups.size() < kTuneWindow; ++begun) {
      absl::StatusOr<PlanLookup> lookup = node.planner.Begin(queries[begun], deadline);
      SKUD_RETURN_IF_ERROR(labelled(begun, lookup.status()));
      lookups.push_back(*std::move(lookup));
    }
    v1::TuneResponse response;
    response.set_done(done);
    response.set_total(request.items_size());
    const Deadline waiting = Reporting(node, lookups.front().task().key, deadline, response, send);
    SKUD_ASSIGN_OR_RETURN(const Answer answer,
                          labelled(done, node.planner.Finish(std::move(lookups.front()), waiting)));
    response.set_done(++done);
    ToProto(answer.served.plan, *response.mutable_plan());
    SKUD_RETURN_IF_ERROR(send(response));
  }
  return absl::OkStatus();
}

void DescribeRace(const Decision& decision, v1::ExplainResponse& response) {
  response.set_measured_problem(decision.problem);
  response.set_tuned_at(
      absl::FormatTime(absl::RFC3339_sec, decision.tuned_at, absl::UTCTimeZone()));
  response.set_bytes_moved(decision.bytes_moved);
  response.set_default_time_us(decision.default_time_us);
  response.set_bandwidth_bytes_per_s(decision.bandwidth_bytes_per_s);
  for (const Trial& trial : decision.trials) ToProto(decision, trial, *response.add_trials());
}

absl::Status Explain(Node& node, const v1::ProblemRequest& request, const Deadline& deadline,
                     v1::ExplainResponse& response) {
  SKUD_ASSIGN_OR_RETURN(PlanLookup lookup,
                        node.planner.Begin(WaitingQuery(request.problem(), request), deadline));
  const Task task = lookup.task();
  SKUD_ASSIGN_OR_RETURN(const Answer answer, node.planner.Finish(std::move(lookup), deadline));
  ToProto(answer.served.plan, *response.mutable_plan());
  if (!answer.decision) return absl::OkStatus();
  // The race beneath a pin may be newer than the one that it kept.
  const Decision& decision =
      answer.winner && !answer.winner->trials.empty() ? *answer.winner : *answer.decision;
  if (answer.winner) response.set_winner(answer.winner->variant.name());
  DescribeRace(decision, response);
  response.set_flops(FlopsOf(decision, task));
  return FindExcluded(node, task, decision.time_us, response);
}

absl::Status GetBinary(Node& node, const v1::GetBinaryRequest& request,
                       v1::GetBinaryResponse& response) {
  // It becomes a file's name.
  if (request.binary().empty() || !std::ranges::all_of(request.binary(), absl::ascii_isxdigit)) {
    return Invalid(Quoted(request.binary()), " is not a binary's digest");
  }
  const std::shared_ptr<const std::string> image = node.binaries.Find(request.binary());
  if (image == nullptr) {
    node.planner.ForgetAnswers();
    return absl::NotFoundError(absl::StrCat("there is no binary ", Quoted(request.binary())));
  }
  response.set_image(*image);
  return absl::OkStatus();
}

absl::Status Describe(Node& node, const v1::ProblemRequest& request,
                      v1::DescribeResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const Task task,
                        node.planner.Check(WaitingQuery(request.problem(), request)));
  response.set_problem(ToString(task.call.problem));
  response.set_key(ToString(task.key));
  if (const std::vector<Key> keys = task.keys(); keys.size() > 1)
    response.set_former_key(ToString(keys[0]));
  response.set_quota_bytes(node.buffers.QuotaOn(task.device));
  for (const Tensor& tensor : task.call.tensors) ToProto(tensor, *response.add_tensors());
  return absl::OkStatus();
}

absl::Status Variants(Node& node, const v1::ProblemRequest& request,
                      v1::VariantsResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const Task task,
                        node.planner.Check(WaitingQuery(request.problem(), request)));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, node.catalog.Candidates(task));
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, node.catalog, *node.store));
  for (const Candidate& candidate : candidates) {
    v1::VariantsResponse::Candidate& listed = *response.add_variants();
    listed.set_variant(candidate.name());
    ToProto(candidate.sku, *listed.mutable_sku());
    listed.set_workspace_bytes(candidate.recipe.workspace_bytes);
    listed.set_pruned(candidate.offer.pruned);
    if (const Trial* trial = condemned.Against(candidate.name()))
      listed.set_condemned(absl::StrCat(NameOf(trial->outcome), ": ", trial->detail));
  }
  return absl::OkStatus();
}

}  // namespace skud
