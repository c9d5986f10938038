#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/common/access.h"
#include "kernels/family/family.h"

namespace skud {

// Takes so many more elements of a recipe's workspace.
Access ReserveWorkspace(Recipe& recipe, const Task& task, Element element, int64_t count);

// A layout of an operand that kernels read more quickly than the operand itself.
struct PreparedForm {
  std::string name;  // With the operand's view, it must settle every byte.
  Element element;
  int64_t count;
  bool can_be_undone;
};

// Adds to a recipe the step that makes the form, or that writes the operand from it.
using AppendMove =
    absl::FunctionRef<void(Recipe& recipe, const Access& operand, const Access& form, bool undoes)>;

// Gives where a recipe's later steps find the form. A constant's is a preparation, and any other's
// is made in the workspace at each launch.
Access PrepareOperand(Recipe& recipe, const Task& task, const Access& operand,
                      const PreparedForm& form, AppendMove append);

}  // namespace skud
