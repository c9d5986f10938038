#include "server/rpc/execute_call.h"

#include <algorithm>
#include <set>

#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/conversions.h"
#include "runtime/cpu/index_check.h"
#include "runtime/pointer_rules.h"
#include "runtime/preparation.h"
#include "server/execute/quarantine.h"
#include "server/rpc/plan_calls.h"
#include "server/rpc/queries.h"

namespace skud {
namespace {

constexpr int kMaxOperations = 256;
constexpr int kMaxStorages = 4096;

// What cannot be interrupted must be short: one task on the CPU, and a whole operation on a GPU.
constexpr absl::Duration kLongestTask = absl::Seconds(1);
constexpr absl::Duration kLongestLaunch = absl::Minutes(1);

absl::Status CheckInterruptible(const ServedPlan& served, const DeviceInfo& device) {
  if (served.runs_confined) return absl::OkStatus();
  int64_t pieces = device.is_gpu() ? device.processors : 1;
  for (const Step& step : served.program.steps) {
    if (const auto* kernel = std::get_if<HostKernel>(&step))
      pieces = std::max(pieces, kernel->tasks);
  }
  // The loops can be interrupted between any two outputs.
  for (const Tensor& tensor : served.plan.tensors) {
    if (served.program.prebuilt && tensor.written)
      pieces = std::max(pieces, tensor.view.elements());
  }
  const absl::Duration least = LeastTimeOf(served.work) / pieces;
  if (least <= (device.is_gpu() ? kLongestLaunch : kLongestTask)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(served.plan.problem, " would hold ", device.id, " for over ",
                   FormatTime(absl::ToDoubleMicroseconds(least)),
                   " with no way to stop it; split it, or load its plan and launch that yourself"));
}

absl::Status CheckIndicesOn(Runner& device, const Tensor& tensor, const std::byte* storage) {
  SKUD_ASSIGN_OR_RETURN(const std::string bytes,
                        device.Download(storage, tensor.view.storage_bytes()));
  const absl::Status status = CheckIndices(tensor, bytes.data() + tensor.view.first_byte());
  return status.ok() ? status : Invalid(status.message());
}

class Execution {
 public:
  Execution(Node& node, const v1::ExecuteRequest& request, const DeviceInfo& device,
            const Deadline& deadline)
      : node_(node),
        request_(request),
        device_(device),
        account_(node.buffers.AccountOf(request.session())),
        run_(node.runs, request.operations().empty() ? "" : request.operations(0).problem(),
             device.id),
        deadline_{[this, &deadline] { return run_.Check().ok() ? deadline.check() : run_.Check(); },
                  deadline.settle_at} {}

  absl::Status Check() {
    if (request_.operations_size() > kMaxOperations || request_.storages_size() > kMaxStorages) {
      return Invalid(request_.operations_size(), " operations on ", request_.storages_size(),
                     " storages are over the limits of ", kMaxOperations, " and ", kMaxStorages);
    }
    SKUD_ASSIGN_OR_RETURN(const OnMiss on_miss, ReadOnMiss(request_.on_miss()));
    int64_t read_back = 0;
    for (const v1::Storage& storage : request_.storages()) {
      const std::string which = absl::StrCat("storage ", storages_.size());
      SKUD_ASSIGN_OR_RETURN(storages_.emplace_back(), InContext(which, Resolve(storage)));
      if (storage.read_back()) read_back += storages_.back()->bytes;
    }
    if (read_back > kMaxReadBackBytes) {
      return Invalid(read_back, " bytes to read back are over the limit of ", kMaxReadBackBytes,
                     "; use a buffer");
    }
    for (const v1::Operation& operation : request_.operations()) {
      const std::string which = absl::StrCat("operation ", queries_.size());
      PlanQuery& query =
          queries_.emplace_back(QueryOf(operation.problem(), request_.device(), request_.caller()));
      query.variant = operation.variant();
      query.on_miss = on_miss;
      query.cublas = {};  // It runs with the daemon's own.
      const absl::Status status = Fit(operation, query);
      SKUD_RETURN_IF_ERROR(request_.operations_size() > 1 ? InContext(which, status) : status);
    }

    // Only a request that has come this far is given memory.
    for (int i = 0; i < request_.storages_size(); ++i) {
      if (!request_.storages(i).has_buffer())
        SKUD_RETURN_IF_ERROR(node_.buffers.Allocate(*storages_[i], deadline_.check));
    }
    for (int i = 0; i < request_.operations_size(); ++i) {
      SKUD_RETURN_IF_ERROR(request_.operations_size() > 1
                               ? InContext(absl::StrCat("operation ", i), Bind(i))
                               : Bind(i));
    }
    return node_.pool.Use(device_, {request_.session(), deadline_.check}, [&](Runner& device) {
      for (int i = 0; i < request_.storages_size(); ++i) {
        SKUD_RETURN_IF_ERROR(
            device.Upload(storages_[i]->memory.get(), request_.storages(i).data()));
      }
      return CheckIndicesDue(device, kBeforehand);
    });
  }

  absl::Status Run(v1::ExecuteResponse& response) {
    std::vector<std::shared_ptr<const ServedPlan>> plans;
    int64_t workspace_bytes = 0;
    for (const PlanQuery& query : queries_) {
      SKUD_ASSIGN_OR_RETURN(plans.emplace_back(), node_.planner.Plan(query, deadline_));
      SKUD_RETURN_IF_ERROR(CheckInterruptible(*plans.back(), device_));
      if (plans.back()->plan.tensors != tensors_[plans.size() - 1])
        return absl::AbortedError("an op was defined anew during the call");
      workspace_bytes = std::max(workspace_bytes, plans.back()->plan.workspace_bytes);
      v1::Plan& reported = *response.add_plans();
      ToProto(plans.back()->plan, reported);
      reported.clear_steps();
      reported.clear_preparations();
    }
    return node_.pool.Use(
        device_, {request_.session(), deadline_.check}, [&](Runner& device) -> absl::Status {
          SKUD_RETURN_IF_ERROR(deadline_.check());
          run_.NoteRunning();
          Interrupt interrupt([&] { return !deadline_.check().ok(); });
          Memory workspace;
          if (workspace_bytes > 0) {
            SKUD_ASSIGN_OR_RETURN(workspace, device.Allocate(workspace_bytes));
          }
          for (int i = 0; i < std::ssize(plans); ++i) {
            SKUD_RETURN_IF_ERROR(CheckIndicesDue(device, i));
            pointers_[i].push_back(workspace.get());
            SKUD_RETURN_IF_ERROR(Launch(*plans[i], device, pointers_[i], interrupt));
            if (interrupt.IsRaised()) return deadline_.check();
          }
          for (int i = 0; i < request_.storages_size(); ++i) {
            const int64_t bytes = request_.storages(i).read_back() ? storages_[i]->bytes : 0;
            SKUD_ASSIGN_OR_RETURN(*response.add_contents(),
                                  device.Download(storages_[i]->memory.get(), bytes));
          }
          return absl::OkStatus();
        });
  }

 private:
  static constexpr int kBeforehand = -1;

  struct Indices {
    int due;  // The operation before which they are final.
    Tensor tensor;
    const std::byte* storage;
  };

  absl::Status Launch(const ServedPlan& served, Runner& device, Pointers pointers,
                      Interrupt& interrupt) const {
    SKUD_ASSIGN_OR_RETURN(const std::vector<Memory> forms,
                          PrepareConstants(device, served.program, served.binaries, pointers));
    if (!served.runs_confined)
      return device.RunUntil(interrupt, served.program, served.binaries, pointers);
    return InContext(served.plan.problem,
                     RunQuarantined(served, device_, device, pointers, node_.options.tuner,
                                    kLongestLaunch, deadline_.check));
  }

  absl::Status CheckIndicesDue(Runner& device, int due) const {
    for (const Indices& indices : indices_) {
      if (indices.due == due)
        SKUD_RETURN_IF_ERROR(CheckIndicesOn(device, indices.tensor, indices.storage));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<DeviceBuffer>> Resolve(const v1::Storage& storage) {
    if (!storage.has_buffer()) {
      return node_.buffers.Reserve(
          account_, device_, storage.has_data() ? std::ssize(storage.data()) : storage.zeros());
    }
    SKUD_ASSIGN_OR_RETURN(auto buffer, node_.buffers.Find(request_.session(), storage.buffer()));
    if (buffer->device != &device_)
      return Invalid("buffer ", storage.buffer(), " is on ", buffer->device->id, ", not ",
                     device_.id);
    return buffer;
  }

  absl::StatusOr<std::vector<Tensor>> TensorsOf(const PlanQuery& query) {
    if (const auto recalled = node_.planner.Recall(query)) return recalled->plan.tensors;
    SKUD_ASSIGN_OR_RETURN(Task task, node_.planner.Check(query));
    return std::move(task.call.tensors);
  }

  // Checks that the operation's storages can hold its tensors.
  absl::Status Fit(const v1::Operation& operation, const PlanQuery& query) {
    SKUD_ASSIGN_OR_RETURN(tensors_.emplace_back(), TensorsOf(query));
    const std::vector<Tensor>& tensors = tensors_.back();
    if (operation.storages_size() != std::ssize(tensors)) {
      return Invalid(operation.storages_size(), " storages for ", tensors.size(),
                     " tensors: each operand, then each new output");
    }
    for (int slot = 0; slot < operation.storages_size(); ++slot) {
      const uint32_t index = operation.storages(slot);
      if (index >= storages_.size()) return Invalid("there is no storage ", index);
      const Operand& view = tensors[slot].view;
      if (view.storage_bytes() > storages_[index]->bytes) {
        return Invalid("tensor ", slot, " (", ToString(view), ") needs ", view.storage_bytes(),
                       " bytes, but its storage has ", storages_[index]->bytes);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Bind(int operation) {
    const std::vector<Tensor>& tensors = tensors_[operation];
    Pointers& pointers = pointers_.emplace_back();
    for (int slot = 0; slot < std::ssize(tensors); ++slot) {
      const Operand& view = tensors[slot].view;
      std::byte* const storage =
          storages_[request_.operations(operation).storages(slot)]->memory.get();
      if (tensors[slot].index_limit) {
        indices_.push_back(
            {written_.contains(storage) ? operation : kBeforehand, tensors[slot], storage});
      }
      if (tensors[slot].written) written_.insert(storage);
      pointers.push_back(storage + view.first_byte());
    }
    return PointerRules(tensors).Check(pointers);
  }

  Node& node_;
  const v1::ExecuteRequest& request_;
  const DeviceInfo& device_;
  const std::shared_ptr<Buffers::Account> account_;
  Runs::Run run_;
  const Deadline deadline_;
  std::vector<std::shared_ptr<DeviceBuffer>> storages_;
  // These three have an entry for each operation.
  std::vector<PlanQuery> queries_;
  std::vector<std::vector<Tensor>> tensors_;
  std::vector<Pointers> pointers_;
  std::vector<Indices> indices_;
  std::set<const std::byte*> written_;
};

}  // namespace

absl::Status Execute(Node& node, const v1::ExecuteRequest& request, const Deadline& deadline,
                     v1::ExecuteResponse& response) {
  SKUD_ASSIGN_OR_RETURN(const DeviceInfo* device, node.planner.FindDevice(request.device()));
  Execution execution(node, request, *device, deadline);
  SKUD_RETURN_IF_ERROR(execution.Check());
  return execution.Run(response);
}

}  // namespace skud
