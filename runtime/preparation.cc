#include "runtime/preparation.h"

#include "core/base/status.h"

namespace skud {

absl::StatusOr<std::vector<Memory>> PrepareConstants(Runner& runner, const Program& program,
                                                     const Binaries& binaries, Pointers& pointers) {
  std::vector<Memory> forms;
  for (const Preparation& preparation : program.preparations) {
    SKUD_ASSIGN_OR_RETURN(forms.emplace_back(), runner.AllocateLasting(preparation.bytes));
    void*& pointer = pointers[preparation.operand];
    SKUD_RETURN_IF_ERROR(runner.Run({Preparation::kSlots, preparation.steps}, binaries,
                                    {pointer, forms.back().get()}));
    pointer = forms.back().get();
  }
  return forms;
}

}  // namespace skud
