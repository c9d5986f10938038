#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "skud/constant.h"
#include "skud/export.h"
#include "skud/plan_source.h"
#include "skud/sku.h"
#include "skud/status.h"

namespace skud {

// An operand of a problem, or one of its new outputs.
struct TensorInfo {
  Element element = Element::kF32;
  std::vector<int64_t> shape;
  size_t storage_bytes = 0;  // Of the smallest storage that holds it.
  bool written = false;
  bool is_constant = false;  // The problem's const= names it.
};

// Which kernel serves a problem. Immutable, cheap to copy, and independent of its client.
class SKUD_API Plan {
 public:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  const std::string& problem() const;
  const std::string& key() const;
  const std::string& device() const;
  const std::string& variant() const;
  KernelSku sku() const;
  PlanSource source() const;
  bool provisional() const;  // Its race was disturbed, and a clean one may replace it.

  // For the problem that its key was tuned on. Both are 0 for a default.
  double time_us() const;
  double bandwidth_share() const;

  const std::string& note() const;  // Why a caller who waited got a default.

  // Each operand, then each new output.
  const std::vector<TensorInfo>& tensors() const;
  size_t workspace_bytes() const;

  // The skud.v1.Plan message. Valid for as long as any copy of this plan.
  const std::string& json() const;

 private:
  std::shared_ptr<const State> state_;
};

// A plan whose kernels are loaded in this process. It needs neither its client nor the daemon any
// more. Cheap to copy. The kernels stay loaded until the process ends, so a CUDA graph that has
// captured them may outlive it.
class SKUD_API LoadedPlan {
 public:
  struct State;
  explicit LoadedPlan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  const Plan& plan() const;

  // The plan's own, and room to prepare the constants that are not bound, which each launch then
  // does.
  size_t workspace_bytes() const;

  // The same plan over these constants, one for each operand that its const= names, in the
  // operands' order. They are prepared now, once. A launch takes as many pointers as before, and
  // does not look at theirs. kInvalidArgument if one differs from its operand in element, layout or
  // device.
  Result<LoadedPlan> Bind(std::span<const ConstantTensor> constants) const;

  // Queues the kernels on `stream`, a cudaStream_t, with no RPC, allocation or synchronisation.
  // A plan for the CPU takes host pointers, ignores `stream`, and is done when the call returns.
  //
  // `pointers` holds the first element of each of plan().tensors(). Storage is taken to start on a
  // 16-byte boundary, so an operand's OFFSET states its alignment. A pointer that is null, aligned
  // otherwise, or written while its span meets another's is an error, and nothing is launched.
  //
  // An index that is out of range is kOutOfRange: of this call on the CPU, and on a GPU of the
  // first launch there after the kernel has run. The call that gives the error launches nothing.
  //
  // One more pointer may give the workspace, on a 256-byte boundary. Without it a plan that needs
  // workspace uses its own. On the CPU such launches take turns. On a GPU each stream has one,
  // which for all but the first is allocated by its first launch. Thread-safe.
  Status Launch(std::span<void* const> pointers, void* stream) const;

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace skud
