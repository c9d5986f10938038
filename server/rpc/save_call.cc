#include "server/rpc/save_call.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/decisions.h"
#include "server/rpc/queries.h"
#include "server/saved/alignment.h"
#include "server/saved/saved_file.h"
#include "tuner/verify/condemnations.h"
#include "tuner/verify/verification.h"
#include "tuner/worker/budget.h"

namespace skud {
namespace {

// Gathers a file. It verifies each plan once more, to learn which kernels that takes.
class Saver {
 public:
  explicit Saver(Node& node) : node_(node) {}

  // Gives the plan's note.
  absl::StatusOr<std::string> Add(const PlanQuery& query, const Deadline& deadline) {
    SKUD_ASSIGN_OR_RETURN(PlanLookup lookup, node_.planner.Begin(query, deadline));
    const Task task = lookup.task();
    SKUD_ASSIGN_OR_RETURN(const Answer answer, node_.planner.Finish(std::move(lookup), deadline));
    if (task.is_empty()) return "";
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(answer.served.plan.variant));
    SKUD_ASSIGN_OR_RETURN(const Candidate served, node_.catalog.Find(task, variant));
    const bool is_pinned = answer.decision && answer.decision->is_pin();
    SKUD_RETURN_IF_ERROR(Keep(task, served, is_pinned));
    if (!task.device.is_gpu()) SKUD_RETURN_IF_ERROR(KeepOtherAlignments(task, served));

    if (task.device.is_gpu()) gpus_.try_emplace(task.device.model, task.device);
    if (!task.op().sha256.empty() && definitions_.insert(task.op().sha256).second)
      file_.definitions.push_back(task.op().source);
    return answer.served.plan.note;
  }

  absl::Status AddFunction(const v1::Plan& plan) {
    SKUD_ASSIGN_OR_RETURN(Decision decision, ReadListedPlan(plan));
    if (decision.key.category != Category::kFunction)
      return Invalid(Quoted(plan.problem()), " is no function's");
    SKUD_RETURN_IF_ERROR(node_.validator.Validate(decision).status());
    file_.decisions.push_back(std::move(decision));
    return absl::OkStatus();
  }

  SavedFile Finish() && {
    for (const auto& [model, gpu] : gpus_) file_.devices.push_back(gpu);
    file_.devices.push_back(node_.inventory.devices.back());
    return std::move(file_);
  }

 private:
  // Most kernels for the CPU take any alignment. For the rest it keeps another.
  absl::Status KeepOtherAlignments(const Task& task, const Candidate& served) {
    for (Problem& problem : AlignmentsOf(task.call.problem)) {
      const absl::StatusOr<Task> moved = MakeTaskLike(task, std::move(problem));
      if (!moved.ok()) continue;
      const absl::StatusOr<Candidate> same = node_.catalog.Find(*moved, served.offer.variant);
      if (same.ok() && SourcesOf(*same) == SourcesOf(served)) continue;
      const auto others = node_.catalog.Candidates(*moved, /*at_most=*/1);
      if (same.ok() || others.ok())
        SKUD_RETURN_IF_ERROR(
            Keep(*moved, same.ok() ? *same : others->front(), /*is_pinned=*/false));
    }
    return absl::OkStatus();
  }

  absl::Status Keep(const Task& task, const Candidate& candidate, bool is_pinned) {
    const std::string verification = VerificationOf(task, candidate);
    if (!kept_.insert(ToString(task.key) + verification).second) return absl::OkStatus();
    WorkerPool& workshop =
        workshops_
            .try_emplace(task.device.id, task.device, node_.binaries.folder(), node_.options.clock)
            .first->second;
    const DeviceGate::Use use(node_.tuner.GateOf(task.device));
    TrialRunner runner(
        {workshop, node_.options.tuner, node_.catalog, node_.binaries},
        {.budget_bytes = BytesForSmallJobs(node_.options.tuner), .used = &file_.kernels});
    SKUD_ASSIGN_OR_RETURN(const Trial trial,
                          VerifyVariant(task, candidate.offer.variant, node_.catalog, runner));
    if (trial.outcome != Outcome::kTimed) return RejectionOf(trial);
    file_.decisions.push_back(
        {.key = task.key,
         .environment = is_pinned ? AnyEnvironment() : node_.catalog.EnvironmentOf(task),
         .problem = ToString(task.call.problem),
         .sku = candidate.sku,
         .variant = candidate.offer.variant,
         .workspace_bytes = candidate.recipe.workspace_bytes});
    return absl::OkStatus();
  }

  static std::set<std::string> SourcesOf(const Candidate& candidate) {
    return BinariesOf(candidate.recipe.program.steps, candidate.recipe.program.preparations);
  }

  Node& node_;
  SavedFile file_{SKUD_VERSION};
  std::map<std::string, WorkerPool> workshops_;  // By device.
  std::map<std::string, DeviceInfo> gpus_;       // By model.
  std::set<std::string> definitions_;
  std::set<std::string> kept_;
};

}  // namespace

absl::Status Save(Node& node, const v1::SaveRequest& request, const Deadline& deadline,
                  const Send<v1::SaveResponse>& send) {
  constexpr size_t kPartBytes = 1 << 20;
  if (request.items().empty() && request.functions().empty())
    return Invalid("there is no problem to save");
  std::vector<PlanQuery> queries;
  for (const v1::SaveRequest::Item& item : request.items()) {
    PlanQuery& query =
        queries.emplace_back(QueryOf(item.problem(), item.device(), request.caller()));
    query.threads = item.threads();
    query.on_miss = OnMiss::kWait;
    SKUD_RETURN_IF_ERROR(InContext(item.label(), node.planner.Check(query).status()));
  }
  Saver saver(node);
  for (const v1::Plan& plan : request.functions()) SKUD_RETURN_IF_ERROR(saver.AddFunction(plan));
  v1::SaveResponse response;
  for (int i = 0; i < request.items_size(); ++i) {
    SKUD_ASSIGN_OR_RETURN(*response.mutable_note(),
                          InContext(request.items(i).label(), saver.Add(queries[i], deadline)));
    response.set_done(i + 1);
    SKUD_RETURN_IF_ERROR(send(response));
  }
  response.clear_note();
  const std::string file = FormatSavedFile(std::move(saver).Finish());
  if (std::ssize(file) > kMaxSavedBytes)
    return Invalid("the file would be over the limit of ", FormatBytes(kMaxSavedBytes));
  for (size_t sent = 0; sent < file.size(); sent += kPartBytes) {
    response.set_part(file.substr(sent, kPartBytes));
    SKUD_RETURN_IF_ERROR(send(response));
  }
  return absl::OkStatus();
}

}  // namespace skud
