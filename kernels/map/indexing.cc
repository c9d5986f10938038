#include "kernels/map/indexing.h"

#include "core/base/status.h"
#include "kernels/map/computation.h"
#include "kernels/map/ops.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

namespace skud {
namespace {

absl::Status CheckIndices(Call& call) {
  const Operand& indices = call.view(1);
  if (indices.element != Element::kI32 && indices.element != Element::kI64) {
    return Invalid("the indices are ", Name(indices.element), ", not i32 or i64");
  }
  const int64_t limit = call.view(0).shape[call.attributes.dim];
  if (limit == 0 && indices.elements() > 0)
    return Invalid("dim ", call.attributes.dim, " has extent 0, so no index is in range");
  call.aux_element = indices.element;
  call.tensors[1].index_limit = limit;
  return absl::OkStatus();
}

// The first operand at `from`, but along its indexed dim at the index that lies at `index_at`.
Expected Lookup(const Call& call, Dims from, const Dims& index_at, const ReadElement& read) {
  const int dim = call.attributes.dim;
  from[dim] = static_cast<int64_t>(Decode(call.view(1).element, read(1, index_at)));
  return {from[dim] >= 0 && from[dim] < call.view(0).shape[dim] ? read(0, from) : ElementBits{}};
}

absl::Status CheckGather(AttributeReader& reader, Call& call) {
  const Dims& x = call.view(0).shape;
  const Dims& indices = call.view(1).shape;
  SKUD_ASSIGN_OR_RETURN(call.attributes.dim, reader.Dim("dim", call.view(0).rank()));
  if (indices.size() != x.size())
    return Invalid("the indices have rank ", indices.size(), ", not ", x.size());
  for (int d = 0; d < std::ssize(x); ++d) {
    if (d != call.attributes.dim && indices[d] > x[d])
      return Invalid("the indices' shape ", ShapeText(indices), " passes ", ShapeText(x),
                     " along dim ", d);
  }
  SKUD_RETURN_IF_ERROR(CheckIndices(call));
  return AddOutput(call, indices);
}

// The first operand's shape, with as many places along `dim` as there are indices.
absl::StatusOr<Dims> SelectedShape(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.dim, reader.Dim("dim", call.view(0).rank()));
  if (call.view(1).rank() > 1)
    return Invalid("the indices have rank ", call.view(1).rank(), ", not 1");
  SKUD_RETURN_IF_ERROR(CheckIndices(call));
  Dims shape = call.view(0).shape;
  shape[call.attributes.dim] = call.view(1).elements();
  return shape;
}

absl::Status CheckIndexSelect(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, SelectedShape(reader, call));
  return AddOutput(call, shape);
}

absl::Status CheckEmbedding(AttributeReader& /*reader*/, Call& call) {
  if (call.view(0).rank() != 2)
    return Invalid("the table has rank ", call.view(0).rank(), ", not 2");
  SKUD_RETURN_IF_ERROR(CheckIndices(call));
  Dims shape = call.view(1).shape;
  shape.push_back(call.view(0).shape[1]);
  return AddOutput(call, shape);
}

Expected GatherReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return Lookup(call, at, at, read);
}

Expected IndexSelectReference(const Call& call, int /*slot*/, const Dims& at,
                              const ReadElement& read) {
  return Lookup(call, at, Dims(call.view(1).rank(), at[call.attributes.dim]), read);
}

Expected EmbeddingReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  return Lookup(call, {0, at.back()}, {at.begin(), at.end() - 1}, read);
}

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

Lowered LowerGather(const Call& call) { return LowerToMaps({Indexed(call, call.attributes.dim)}); }

Lowered LowerIndexSelect(const Call& call) {
  Map map = Indexed(call, call.attributes.dim);
  Dims strides(map.rank());
  if (call.view(1).rank() > 0) strides[call.attributes.dim] = map.indices.strides[0];
  map.indices.strides = strides;
  return LowerToMaps({map});
}

Lowered LowerEmbedding(const Call& call) {
  Map map = Indexed(call, 0);
  Dims& table = map.inputs[0].strides;
  table.erase(table.begin());
  table.insert(table.begin(), map.rank() - 1, 0);
  map.indices.strides.push_back(0);
  return LowerToMaps({map});
}

}  // namespace

absl::Status CheckSourceSlices(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, SelectedShape(reader, call));
  if (call.view(2).shape != shape)
    return Invalid("the source has shape ", ShapeText(call.view(2).shape), ", not ",
                   ShapeText(shape));
  return absl::OkStatus();
}

std::vector<Op> IndexingOps() {
  const Signature::Operand index{"index", Signature::Role::kOwnElement};
  const Signature along_dim{{{"x"}, index}, {attribute::Dim()}};
  // clang-format off
  return {
      {"gather", Category::kIndexing, 0, along_dim,
       kBytes, "For each index, the element of x that has it as its coordinate along dim.",
       CheckGather, GatherReference, LowerGather},
      {"index_select", Category::kIndexing, 3, along_dim,
       kBytes, "Those slices of x along a dim.",
       CheckIndexSelect, IndexSelectReference, LowerIndexSelect},
      {"embedding", Category::kEmbedding, 0, {{{"table"}, index}},
       kBytes, "Those rows of a table.",
       CheckEmbedding, EmbeddingReference, LowerEmbedding},
  };
  // clang-format on
}

}  // namespace skud
