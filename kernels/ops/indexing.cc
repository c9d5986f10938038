#include "kernels/ops/indexing.h"

#include "core/status.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/sum.h"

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

// The first operand at `from`, but along its indexed dim at the index that lies at `index_at`.
Expected Lookup(const Call& call, Dims from, const Dims& index_at, const ReadElement& read) {
  const int dim = call.attributes.dim;
  from[dim] = static_cast<int64_t>(Decode(call.view(1).element, read(1, index_at)));
  return {from[dim] >= 0 && from[dim] < call.view(0).shape[dim] ? read(0, from) : ElementBits{}};
}

}  // namespace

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

absl::Status CheckIndexAdd(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const Dims shape, SelectedShape(reader, call));
  if (call.view(2).shape != shape)
    return Invalid("the source has shape ", ShapeText(call.view(2).shape), ", not ",
                   ShapeText(shape));
  call.terms = 1 + call.view(1).elements();
  return AddOutput(call, call.view(0).shape);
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

}  // namespace skud
