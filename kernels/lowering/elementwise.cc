#include "kernels/lowering/access.h"
#include "kernels/lowering/lower.h"

namespace skud {

Lowered LowerBroadcast(const Call& call, Function function) {
  const int output = call.operand_count();
  const auto access = function == Function::kWhere ? WordAccess : ElementAccess;
  Map map{.function = function, .extents = call.view(output).shape, .output = access(call, output)};
  for (int slot = 0; slot < output; ++slot) {
    Dims& strides = map.inputs.emplace_back(access(call, slot)).strides;
    strides.insert(strides.begin(), map.extents.size() - strides.size(), 0);
  }
  if (call.op->category == Category::kGatedActivation) {
    const int dim = call.attributes.dim;
    Access gate = map.inputs[0];
    gate.origin += map.extents[dim] * gate.strides[dim];
    map.inputs.push_back(gate);
  }
  const Element math = MathElement(call.element);
  map.scalar_element =
      function == Function::kWhere || function == Function::kCast ? map.output.element : math;
  map.scalar = Encode(map.scalar_element, call.attributes.value).value_or(ElementBits{});
  return {.maps = {map}, .math = function == Function::kWhere ? std::nullopt : std::optional(math)};
}

}  // namespace skud
