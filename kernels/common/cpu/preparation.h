#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/preparation.h"

namespace skud {

// Adds to a recipe the step that makes the form. Its builder already has `operand`, `form` and
// `undoes`.
using AppendPreparation = absl::FunctionRef<void(HostBuilder& kernel, Recipe& recipe)>;

// As the one for any device.
Access PrepareOperand(Recipe& recipe, const Task& task, const Family& family, const Access& operand,
                      const PreparedForm& form, AppendPreparation append);

}  // namespace skud
