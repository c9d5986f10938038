#include "server/plan/planner.h"

#include "absl/strings/match.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "runtime/cpu/discovery.h"
#include "runtime/cuda/cublas.h"
#include "server/plan/miss.h"
#include "tuner/worker/devices.h"

namespace skud {
namespace {

// An unsettled plan is worked out afresh this often, which also keeps its tuning queued.
constexpr absl::Duration kUnsettledMemoLife = absl::Seconds(1);

std::string MemoKey(const PlanQuery& query) {
  return absl::StrCat(static_cast<int>(query.on_miss), ",", query.threads, ",", query.device.size(),
                      ",", query.variant.size(), ",", query.library.size(), ",",
                      query.definition.size(), ",", query.cublas.version.size(), ",", query.device,
                      query.variant, query.library, query.definition, query.cublas.version,
                      query.problem);
}

// Whether its answer depends on nothing but the task's keys.
bool IsOrdinary(const PlanQuery& query, const Task& task) {
  return query.variant.empty() && query.library.empty() && !query.force && task.op().sha256.empty();
}

std::string KeysOf(const Task& task) {
  std::string text = task.device.cublas.version;
  for (const Key& key : task.keys()) absl::StrAppend(&text, "\n", ToString(key));
  return text;
}

size_t WeightOf(const ServedPlan& served) {
  return 2048 * (1 + served.plan.steps.size()) + 512 * served.plan.tensors.size() +
         2 * served.plan.problem.size();
}

}  // namespace

Planner::Planner(const Parts& parts, Mode mode)
    : definitions_(parts.definitions),
      asked_(parts.asked),
      builder_(parts.catalog, parts.store, parts.tuner, parts.binaries, parts.saved),
      parts_{{parts.devices, parts.catalog, parts.store, parts.fleet},
             parts.tuner,
             builder_,
             parts.clock,
             mode,
             std::bind_front(&Planner::NoteMiss, this)} {}

absl::StatusOr<const DeviceInfo*> Planner::FindDevice(absl::string_view name) const {
  std::string known;
  for (const DeviceInfo& device : parts_.stored.devices) {
    if (name.empty() || absl::EqualsIgnoreCase(name, device.id) ||
        absl::EqualsIgnoreCase(name, device.uuid))
      return &device;
    absl::StrAppend(&known, " ", device.id);
  }
  return Invalid("unknown device ", Quoted(name), "; this daemon serves", known);
}

bool Planner::TakesLibrary(const CallersLibrary& cublas) const {
  if (cublas.version.empty() || cublas.version == CublasVersion()) return false;
  const std::string key = cublas.version + cublas.path;
  const std::lock_guard lock(libraries_mutex_);
  if (const bool* known = loadable_.Find(key)) return *known;
  const bool is_loadable = WorkersCanLoad(cublas);
  LogInfo(is_loadable ? "tuning for " : "cannot load ", "a caller's ", Quoted(cublas.version),
          " at ", Quoted(cublas.path));
  loadable_.Put(key, is_loadable);
  return is_loadable;
}

absl::StatusOr<Task> Planner::TaskOf(const PlanQuery& query) const {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, FindDevice(query.device));
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(query.problem));
  if (query.threads < 0) return Invalid("a plan cannot be for ", query.threads, " threads");
  const bool has_fewer =
      !device->is_gpu() && query.threads > 0 && query.threads < device->processors;
  SKUD_ASSIGN_OR_RETURN(
      Task task, definitions_.TaskOf(std::move(problem),
                                     has_fewer ? WithThreads(*device, query.threads) : *device,
                                     query.definition));
  if (parts_.stored.catalog.MayCallLibrary(task) && TakesLibrary(query.cublas))
    task.device.cublas = query.cublas;
  return task;
}

absl::Status Planner::CheckHasVariant(const PlanQuery& query, const Task& task) const {
  if (query.variant.empty()) return parts_.stored.catalog.Candidates(task, /*at_most=*/1).status();
  SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(query.variant));
  return parts_.stored.catalog.Find(task, variant).status();
}

absl::StatusOr<Task> Planner::Check(const PlanQuery& query) const {
  SKUD_ASSIGN_OR_RETURN(Task task, TaskOf(query));
  SKUD_RETURN_IF_ERROR(CheckHasVariant(query, task));
  return task;
}

std::shared_ptr<const ServedPlan> Planner::Recall(const PlanQuery& query) {
  const std::string key = MemoKey(query);
  const std::lock_guard lock(mutex_);
  const Memo* memo = memos_.Find(key);
  const bool is_current = memo != nullptr && parts_.stored.store.IsCurrent(memo->stamp) &&
                          parts_.clock() < memo->expires;
  return is_current ? memo->served : nullptr;
}

void Planner::ForgetAnswers() {
  const std::lock_guard lock(mutex_);
  memos_.Clear();
  by_key_.Clear();
}

// A new length of a key that has been served skips the store, and all but its winner's variant.
std::shared_ptr<const ServedPlan> Planner::LikeEarlier(const PlanQuery& query, const Task& task,
                                                       const std::string& keys) {
  std::unique_lock lock(mutex_);
  const Memo* const memo = by_key_.Find(keys);
  if (memo == nullptr || !parts_.stored.store.IsCurrent(memo->stamp)) return nullptr;
  const std::shared_ptr<const ServedPlan> earlier = memo->served;
  const ResilientStore::Stamp stamp = memo->stamp;
  lock.unlock();
  std::optional<ServedPlan> like = builder_.Like(earlier->plan, task);
  if (!like) return nullptr;
  auto served = std::make_shared<const ServedPlan>(*std::move(like));
  lock.lock();
  memos_.Put(MemoKey(query), {served, stamp, absl::InfiniteFuture()}, WeightOf(*served));
  return served;
}

absl::StatusOr<std::shared_ptr<const ServedPlan>> Planner::Plan(const PlanQuery& query,
                                                                const Deadline& deadline) {
  if (auto recalled = Recall(query)) {
    Count(*recalled);
    const LaunchPlan& plan = recalled->plan;
    if (plan.source == PlanSource::kDefault && query.variant.empty() && plan.variant != kNothing)
      ++misses_;
    return recalled;
  }
  SKUD_ASSIGN_OR_RETURN(Task task, TaskOf(query));
  std::string keys = IsOrdinary(query, task) ? KeysOf(task) : "";
  if (auto like = keys.empty() ? nullptr : LikeEarlier(query, task, keys)) {
    Count(*like);
    return like;
  }
  SKUD_RETURN_IF_ERROR(CheckHasVariant(query, task));
  const ResilientStore::Stamp stamp = parts_.stored.store.StampOf(task.key);
  const std::shared_ptr<const Op> op = task.call.op;
  SKUD_ASSIGN_OR_RETURN(PlanLookup lookup, Begin(query, std::move(task), deadline));
  SKUD_ASSIGN_OR_RETURN(Answer answer, Finish(std::move(lookup), deadline));
  auto served = std::make_shared<const ServedPlan>(std::move(answer.served));
  if (answer.has_waited) return served;

  // A note tells of a failure, which forgetting any key of its group may end.
  const bool is_settled =
      !query.variant.empty() ||
      (answer.decision && !answer.decision->provisional && served->plan.note.empty());
  std::string key = MemoKey(query);
  const size_t weight = key.size() + WeightOf(*served);
  const std::lock_guard lock(mutex_);
  if (!definitions_.Holds(*op, query.definition)) return served;
  if (!keys.empty() && answer.decision && served->plan.note.empty())
    by_key_.Put(std::move(keys), {served, stamp}, weight);
  memos_.Put(
      std::move(key),
      {served, stamp, is_settled ? absl::InfiniteFuture() : parts_.clock() + kUnsettledMemoLife},
      weight);
  return served;
}

absl::StatusOr<PlanLookup> Planner::Begin(const PlanQuery& query, const Deadline& deadline) {
  SKUD_ASSIGN_OR_RETURN(Task task, Check(query));
  return Begin(query, std::move(task), deadline);
}

absl::StatusOr<PlanLookup> Planner::Begin(const PlanQuery& query, Task task,
                                          const Deadline& deadline) {
  if (query.variant.empty() && !task.is_empty())
    asked_.Note(ToString(task.key), ToString(task.call.problem));
  return PlanLookup::Begin(parts_, query, std::move(task), deadline);
}

absl::StatusOr<Answer> Planner::Finish(PlanLookup lookup, const Deadline& deadline) {
  SKUD_ASSIGN_OR_RETURN(Answer answer, std::move(lookup).Finish(deadline));
  Count(answer.served);
  return answer;
}

// On a frozen node a miss is a gap in its plan set, which is logged once a key.
void Planner::NoteMiss(const Task& task) {
  ++misses_;
  if (parts_.mode == Mode::kTuning) return;
  const std::string key = ToString(task.key);
  {
    const std::lock_guard lock(mutex_);
    if (logged_misses_.Find(key) != nullptr) return;
    logged_misses_.Put(key, true);
  }
  LogWarning("the daemon is frozen, and has no decision for ", ToString(task.call.problem), " on ",
             task.device.id, "; it ",
             CauseOfMiss(task, parts_.stored.store).value_or("cannot tell why"));
}

void Planner::Count(const ServedPlan& served) {
  ++plans_[static_cast<int>(served.plan.source) - 1];
}

Planner::Counts Planner::counts() const {
  Counts counts{.misses = misses_};
  for (size_t i = 0; i < plans_.size(); ++i)
    counts.plans[static_cast<PlanSource>(i + 1)] = plans_[i];
  return counts;
}

}  // namespace skud
