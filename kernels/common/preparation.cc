#include "kernels/common/preparation.h"

#include "core/base/arithmetic.h"
#include "runtime/pointer_rules.h"

namespace skud {

Access ReserveWorkspace(Recipe& recipe, const Task& task, Element element, int64_t count) {
  Access access{.slot = task.workspace_slot(), .element = element};
  access.origin = RoundUp(recipe.workspace_bytes, kWorkspaceAlignment) / access.element_bytes();
  access.storage_bytes = recipe.workspace_bytes = (access.origin + count) * access.element_bytes();
  return access;
}

Access PrepareOperand(Recipe& recipe, const Task& task, const Access& operand,
                      const PreparedForm& form, AppendMove append) {
  if (!task.call.tensors[operand.slot].is_constant) {
    Access reserved = ReserveWorkspace(recipe, task, form.element, form.count);
    append(recipe, operand, reserved, /*undoes=*/false);
    return reserved;
  }

  const auto steps_of = [&](bool undoes) {
    Recipe own;
    Access first = operand;
    first.slot = 0;
    append(own, first, {.slot = 1, .element = form.element}, undoes);
    recipe.sources.merge(own.sources);
    return own.program.steps;
  };
  recipe.program.preparations.push_back(
      {operand.slot, form.name, form.count * Bits(form.element) / 8, steps_of(false),
       form.can_be_undone ? steps_of(true) : std::vector<Step>()});
  return {.slot = operand.slot, .element = form.element};
}

}  // namespace skud
