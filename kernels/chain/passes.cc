#include "kernels/chain/passes.h"

#include <algorithm>

namespace skud {
namespace {

// Of storing a value and loading it again.
constexpr int kCostOfKeeping = 2;

}  // namespace

ChainPasses::ChainPasses(const Chain& chain, bool keeps) : all(chain.passes()) {
  const auto count = static_cast<int>(chain.operations.size());
  std::vector<bool> is_known(count);
  for (int number = 0; number < std::ssize(all); ++number) {
    Pass& pass = all[number];
    std::vector<bool> is_needed(count);
    for (int t = 0; t < std::ssize(chain.tensors); ++t) {
      const Chain::Tensor& tensor = chain.tensors[t];
      if (tensor.role != Chain::Tensor::Role::kOutput || chain.PassOf(tensor) != number) continue;
      pass.outputs.push_back(t);
      is_needed[tensor.value] = true;
    }
    std::vector<int> costs(count);  // Of computing each afresh, as far as that matters.
    for (int i = 0; i < count; ++i) {
      const Chain::Operation& operation = chain.operations[i];
      if (operation.kind == Chain::Operation::Kind::kFold && operation.pass == number + 1) {
        pass.folds.push_back(i);
        is_needed[operation.arguments[0]] = true;
      }
      if (!operation.varies) continue;
      costs[i] = Chain::CostOf(operation);
      for (const int argument : operation.arguments)
        costs[i] +=
            std::ranges::count(kept, argument) > 0 ? 1 : std::min(costs[argument], kCostOfKeeping);
    }
    for (int i = count - 1; i >= 0; --i) {
      if (!is_needed[i] || !chain.operations[i].varies) continue;
      if (keeps && is_known[i] && costs[i] > kCostOfKeeping) {
        pass.recalled.push_back(i);
        if (std::ranges::count(kept, i) == 0) kept.push_back(i);
        continue;
      }
      pass.computed.push_back(i);
      is_known[i] = true;
      for (const int argument : chain.operations[i].arguments) is_needed[argument] = true;
    }
    std::ranges::reverse(pass.computed);
  }
}

}  // namespace skud
