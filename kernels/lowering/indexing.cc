#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/lowering/access.h"
#include "kernels/lowering/lower.h"
#include "kernels/lowering/simplify.h"
#include "kernels/lowering/structure.h"

namespace skud {
namespace {

// A copy from the table, whose `dim` follows the indices and not the output. The caller fits both
// lists of strides to the output's dims.
Map Indexed(const Call& call, int dim) {
  Map map{.reader = Reader::kIndexed,
          .extents = call.view(2).shape,
          .output = WordAccess(call, 2),
          .inputs = {WordAccess(call, 0)},
          .indices = ElementAccess(call, 1),
          .index_limit = call.view(0).shape[dim]};
  map.scalar_element = map.output.element;
  map.index_stride = std::exchange(map.inputs[0].strides[dim], 0);
  return map;
}

}  // namespace

Lowered LowerGather(const Call& call) { return {{Indexed(call, call.attributes.dim)}}; }

Lowered LowerIndexSelect(const Call& call) {
  Map map = Indexed(call, call.attributes.dim);
  Dims strides(map.rank());
  if (call.view(1).rank() > 0) strides[call.attributes.dim] = map.indices.strides[0];
  map.indices.strides = strides;
  return {{map}};
}

Lowered LowerEmbedding(const Call& call) {
  Map map = Indexed(call, 0);
  Dims& table = map.inputs[0].strides;
  table.erase(table.begin());
  table.insert(table.begin(), map.rank() - 1, 0);
  map.indices.strides.push_back(0);
  return {{map}};
}

Lowered LowerIndexAdd(const Call& call) {
  IndexAdd add{.extents = call.view(0).shape,
               .dim = call.attributes.dim,
               .terms = call.view(1).elements(),
               .output = ElementAccess(call, 3),
               .x = ElementAccess(call, 0),
               .source = ElementAccess(call, 2),
               .indices = ElementAccess(call, 1)};
  add.indices.strides.resize(1);
  Dims extents = add.extents;
  extents.push_back(add.terms);
  Map copy = add.copy();
  Simplify(copy);
  return {.index_add = add,
          .math = MathElement(call.element),
          .structure = absl::StrCat("index_add r", add.extents.size(), "@", add.dim, ", ",
                                    ToString(StructureOf(copy))),
          .key_extents = RoundedUp(extents)};
}

}  // namespace skud
