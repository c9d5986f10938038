#include <algorithm>
#include <numeric>

#include "core/status.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/rows.h"

namespace skud {
namespace {

// As in PyTorch, a scalar has a dim 0, which folds nothing.
int DimsToName(const Call& call) { return std::max(call.view(0).rank(), 1); }

void SetFolded(Call& call, Dims dims) {
  if (call.view(0).rank() == 0) dims.clear();
  for (const int64_t d : dims) call.terms *= call.view(0).shape[d];
  call.attributes.dims = std::move(dims);
}

absl::Status ReadDims(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(Dims dims, reader.DimList("dims", DimsToName(call), ""));
  SKUD_RETURN_IF_ERROR(CheckDistinct(dims));
  if (dims.empty()) {
    dims.resize(call.view(0).rank());
    std::iota(dims.begin(), dims.end(), 0);
  }
  std::ranges::sort(dims);
  SetFolded(call, dims);
  return absl::OkStatus();
}

absl::Status ReadDim(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const int dim, reader.Dim("dim", DimsToName(call)));
  SetFolded(call, {dim});
  return absl::OkStatus();
}

absl::Status AddReduced(Call& call, Element element) {
  Dims shape;
  for (int d = 0; d < call.view(0).rank(); ++d) {
    if (std::ranges::count(call.attributes.dims, d) == 0) shape.push_back(call.view(0).shape[d]);
  }
  return AddOutput(call, shape, element);
}

absl::Status CheckNotEmpty(const Call& call) {
  return call.terms > 0
             ? absl::OkStatus()
             : Invalid("shape ", ShapeText(call.view(0).shape), " has no elements to choose among");
}

}  // namespace

absl::Status CheckSum(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(ReadDims(reader, call));
  return AddReduced(call, IsFloat(call.element) ? call.element : Element::kI64);
}

absl::Status CheckExtreme(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(ReadDims(reader, call));
  SKUD_RETURN_IF_ERROR(CheckNotEmpty(call));
  return AddReduced(call, call.element);
}

absl::Status CheckPlace(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(ReadDim(reader, call));
  SKUD_RETURN_IF_ERROR(CheckNotEmpty(call));
  call.aux_element = Element::kI64;
  return AddReduced(call, Element::kI64);
}

absl::Status CheckAlongDim(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(ReadDim(reader, call));
  return AddOutput(call, call.view(0).shape);
}

absl::Status CheckNorm(AttributeReader& reader, Call& call) {
  const Operand& x = call.view(0);
  if (x.rank() == 0) return Invalid("rank 0 has no last dim");
  for (int i = 1; i < call.operand_count(); ++i) {
    if (call.view(i).shape != Dims{x.shape.back()}) {
      return Invalid("operand ", i, " has shape ", ShapeText(call.view(i).shape),
                     ", not the last extent ", x.shape.back());
    }
  }
  SKUD_ASSIGN_OR_RETURN(call.attributes.value,
                        reader.Scalar("eps", MathElement(call.element), "1e-5"));
  SetFolded(call, {x.rank() - 1});
  return AddOutput(call, x.shape);
}

}  // namespace skud
