#include "kernels/index_add/index_add.h"

#include "core/base/status.h"
#include "kernels/index_add/families.h"
#include "kernels/map/indexing.h"
#include "kernels/map/simplify.h"
#include "kernels/map/structure.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/sum.h"

namespace skud {
namespace {

absl::Status CheckIndexAdd(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(CheckSourceSlices(reader, call));
  call.terms = 1 + call.view(1).elements();
  return AddOutput(call, call.view(0).shape);
}

Expected IndexAddReference(const Call& call, int /*slot*/, const Dims& at,
                           const ReadElement& read) {
  const Operand& indices = call.view(1);
  const int dim = call.attributes.dim;
  Sum sum(call.element);
  sum.Add(Decode(call.element, read(0, at)));
  Dims from = at;
  for (from[dim] = 0; from[dim] < indices.elements(); ++from[dim]) {
    const int64_t position = indices.offset + (from[dim] > 0 ? from[dim] * indices.strides[0] : 0);
    if (read.number(1, position) == static_cast<Number>(at[dim]))
      sum.Add(Decode(call.element, read(2, from)));
  }
  return sum.ChainResult();
}

class IndexAddComputation final : public ComputationOf<IndexAdd> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu()) return {&CudaIndexAddFamily()};
    if (!device.has_host_kernels()) return {&IndexAddLoopFamily()};
    return {&IndexAddLoopFamily(), &CpuIndexAddFamily()};
  }
};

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
  Dims visited = add.extents;
  visited[add.dim] += add.terms;
  Computation::Summary summary{
      .structure = absl::StrCat("index_add r", add.extents.size(), "@", add.dim, ", ",
                                ToString(StructureOf(copy))),
      .key_extents = RoundedUp(extents),
      .math = MathElement(call.element),
      .least_bytes = add.output.storage_bytes + DistinctBytes(add.x, add.extents) +
                     DistinctBytes(add.source, call.view(2).shape),
      .work = CountOf(visited)};
  return std::make_shared<IndexAddComputation>(std::move(add), std::move(summary));
}

}  // namespace

std::vector<Op> IndexAddOps() {
  return {{"index_add",
           Category::kIndexing,
           10,
           {{{"x"}, {"index", Signature::Role::kOwnElement}, {"source"}}, {attribute::Dim()}},
           kNumbers,
           "A copy of x, with the slices of source added at those places along a dim.",
           CheckIndexAdd,
           IndexAddReference,
           LowerIndexAdd}};
}

}  // namespace skud
