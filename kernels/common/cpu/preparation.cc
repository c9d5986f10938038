#include "kernels/common/cpu/preparation.h"

namespace skud {

Access PrepareOperand(Recipe& recipe, const Task& task, const Family& family, const Access& operand,
                      const PreparedForm& form, AppendPreparation append) {
  const auto append_to = [&](Recipe& target, const Access& from, const Access& to, bool undoes) {
    HostBuilder kernel(task, family, {family.name(), {{"g", 64}}});
    kernel.Pointer("operand", from);
    kernel.Pointer("form", to);
    kernel.Index("undoes", undoes ? 1 : 0);
    append(kernel, target);
  };
  return PrepareOperand(recipe, task, operand, form, append_to);
}

}  // namespace skud
