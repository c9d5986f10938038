#include "client/plan_state.h"
#include "core/base/fork.h"
#include "proto/conversions.h"
#include "proto/schema.h"

namespace skud {

Plan MakePlan(v1::Plan message) {
  auto state = std::make_shared<Plan::State>();
  state->message = std::move(message);
  return Plan(std::move(state));
}

const std::string& Plan::problem() const { return state_->message.problem(); }
const std::string& Plan::key() const { return state_->message.key(); }
const std::string& Plan::device() const { return state_->message.device(); }
const std::string& Plan::variant() const { return state_->message.variant(); }
KernelSku Plan::sku() const { return FromProto(state_->message.sku()); }
PlanSource Plan::source() const { return static_cast<PlanSource>(state_->message.source()); }
bool Plan::provisional() const { return state_->message.provisional(); }
double Plan::time_us() const { return state_->message.time_us(); }
double Plan::bandwidth_share() const { return state_->message.bandwidth_share(); }
const std::string& Plan::note() const { return state_->message.note(); }
size_t Plan::workspace_bytes() const { return state_->message.workspace_bytes(); }

const std::vector<TensorInfo>& Plan::tensors() const {
  const ForkLock lock;
  std::call_once(state_->tensors_once, [&] {
    for (const v1::Tensor& message : state_->message.tensors()) {
      // A newer daemon may know an element that this library does not.
      const Operand view = ParseOperand(message.view()).value_or(Operand{.element = Element{}});
      state_->tensors.push_back({view.element, view.shape,
                                 static_cast<size_t>(view.storage_bytes()), message.written(),
                                 message.is_constant()});
    }
  });
  return state_->tensors;
}

const std::string& Plan::json() const {
  const ForkLock lock;
  std::call_once(state_->json_once,
                 [&] { state_->json = ToJson(state_->message, /*indented=*/false); });
  return state_->json;
}

}  // namespace skud
