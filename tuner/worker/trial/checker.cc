#include "tuner/worker/trial/checker.h"

#include "core/base/status.h"
#include "kernels/common/access.h"
#include "kernels/common/comparison.h"
#include "tuner/worker/trial/plain_checker.h"
#include "tuner/worker/trial/whole_checker.h"

namespace skud {

absl::StatusOr<Standard> StandardFor(const Task& task, const Catalog& catalog,
                                     std::span<const Candidate> subjects,
                                     absl::FunctionRef<DeviceInfo()> cpu) {
  if (task.op().reference_program) {
    const DeviceInfo host = cpu();
    if (!host.has_host_kernels())
      return Invalid(
          "the reference needs a C++ compiler, and the daemon has none; see skuctl status");
    return Standard{"reference", task.op().reference_program(task, host)};
  }
  SKUD_ASSIGN_OR_RETURN(
      Candidate plain,
      catalog.Plain(
          task, subjects.size() == 1 ? std::optional(subjects[0].offer.variant) : std::nullopt));
  Standard standard{plain.name(), std::move(plain.recipe)};
  for (const Tensor& tensor : task.call.tensors) {
    if (!tensor.written) continue;
    standard.comparisons.sources.merge(
        ComparisonRecipe(task, tensor.view.element, kVectorBytes, {}).sources);
  }
  SKUD_ASSIGN_OR_RETURN(standard.alone, RowAloneOf(task, catalog));
  if (standard.alone) standard.comparisons.sources.merge(Recipe(standard.alone->recipe).sources);
  return standard;
}

absl::StatusOr<std::unique_ptr<Checker>> OpenChecker(TrialSetup& setup, const Standard& standard) {
  return setup.task().op().reference_program ? OpenWholeChecker(setup, standard.recipe)
                                             : OpenPlainChecker(setup, standard);
}

}  // namespace skud
