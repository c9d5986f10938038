#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/plan/plan.h"
#include "runtime/cuda/context.h"
#include "runtime/device.h"
#include "runtime/launcher.h"
#include "skud/constant.h"

namespace skud {

// A preparation whose steps are loaded.
struct LoadedPreparation {
  int operand;
  std::string form;
  int64_t bytes;
  std::shared_ptr<const Launcher> prepare;
  std::shared_ptr<const Launcher> undo;  // Null if the form loses bits.
};

// A constant's values, as they were given or as a plan reads them.
struct ConstantForm {
  Memory memory;
  int64_t bytes;
  void* pointer;  // What goes in a slot.
  std::shared_ptr<const Launcher> undo;
};

struct ConstantTensor::State {
  using Form = std::shared_ptr<const ConstantForm>;

  static State& Of(const ConstantTensor& constant) { return *constant.state_; }

  // Each makes its form, unless that is held already.
  absl::StatusOr<Form> AsGiven();
  absl::StatusOr<Form> PreparedBy(const LoadedPreparation& preparation);

  Operand view;
  std::shared_ptr<CudaContext> gpu;  // Null for the host.

  // A ForkLock guards these. The form as it was given has no name.
  Form kept;
  std::map<std::string, std::weak_ptr<const ConstantForm>> forms;
};

}  // namespace skud
