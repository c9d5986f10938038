#include "kernels/lowering/access.h"
#include "kernels/lowering/lower.h"

namespace skud {

Lowered LowerBroadcast(const Call& call, Function function) {
  const int output = call.operand_count();
  Map map{
      .function = function, .extents = call.view(output).shape, .output = WordAccess(call, output)};
  for (int slot = 0; slot < output; ++slot) {
    Dims& strides = map.inputs.emplace_back(WordAccess(call, slot)).strides;
    strides.insert(strides.begin(), map.extents.size() - strides.size(), 0);
  }
  if (function == Function::kWhere) {
    map.scalar_element = map.output.element;
    return {{map}};
  }
  map.output.element = call.element;
  for (Access& input : map.inputs) input.element = call.element;
  map.scalar_element = MathElement(call.element);
  map.scalar = Encode(map.scalar_element, call.attributes.value).value_or(ElementBits{});
  return {.maps = {map}, .math = map.scalar_element};
}

}  // namespace skud
