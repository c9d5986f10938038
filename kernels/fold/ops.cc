#include <algorithm>
#include <numeric>

#include "core/base/status.h"
#include "kernels/fold/fold.h"
#include "kernels/fold/reference.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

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
  SKUD_ASSIGN_OR_RETURN(Dims dims, reader.DimList("dims", DimsToName(call)));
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
  SKUD_ASSIGN_OR_RETURN(call.attributes.value, reader.Scalar("eps", MathElement(call.element)));
  SetFolded(call, {x.rank() - 1});
  return AddOutput(call, x.shape);
}

}  // namespace

std::vector<Op> FoldOps() {
  using enum Category;
  const Signature over_dims{{{"x"}}, {attribute::DimList("")}};
  const Signature along_dim{{{"x"}}, {attribute::Dim()}};
  const Signature::Attribute eps = attribute::Scalar("eps", "1e-5");
  const auto lower = [](Fold fold) { return std::bind_front(LowerFold, fold); };
  // clang-format off
  return {
      {"sum", kReduction, 0, over_dims, kNumbers,
       "The sum over those dims, or all. Integers give i64.",
       CheckSum, SumReference, lower(Fold::kSum)},
      {"mean", kReduction, 1, over_dims, kFloats,
       "The mean over those dims, or all.",
       CheckSum, MeanReference, lower(Fold::kMean)},
      {"max", kReduction, 2, over_dims, kNumbers,
       "The largest over those dims, or all.",
       CheckExtreme, MaxReference, lower(Fold::kMax)},
      {"min", kReduction, 3, over_dims, kNumbers,
       "The smallest over those dims, or all.",
       CheckExtreme, MinReference, lower(Fold::kMin)},
      {"argmax", kReduction, 8, along_dim, kNumbers,
       "The place of the first largest along a dim.",
       CheckPlace, ArgmaxReference, lower(Fold::kArgmax)},
      {"argmin", kReduction, 9, along_dim, kNumbers,
       "The place of the first smallest along a dim.",
       CheckPlace, ArgminReference, lower(Fold::kArgmin)},
      {"logsumexp", kReduction, 12, over_dims, kFloats,
       "log(sum(exp(x))) over those dims, or all.",
       CheckSum, LogsumexpReference, lower(Fold::kLogsumexp)},
      {"softmax", kSoftmax, 0, along_dim, kFloats,
       "The softmax along a dim.",
       CheckAlongDim, SoftmaxReference, lower(Fold::kSoftmax)},
      {"log_softmax", kSoftmax, 1, along_dim, kFloats,
       "The logarithm of the softmax along a dim.",
       CheckAlongDim, LogSoftmaxReference, lower(Fold::kLogSoftmax)},
      {"rms_norm", kNormalization, 0, {{{"x"}, {"weight"}}, {eps}}, kFloats,
       "RMSNorm over the last dim.",
       CheckNorm, RmsNormReference, lower(Fold::kRmsNorm)},
      {"layer_norm", kNormalization, 1, {{{"x"}, {"weight"}, {"bias"}}, {eps}}, kFloats,
       "LayerNorm over the last dim.",
       CheckNorm, LayerNormReference, lower(Fold::kLayerNorm)},
      {"cumsum", kScan, 0, along_dim, kNumbers,
       "The running sum along a dim, in the element of x.",
       CheckAlongDim, CumsumReference, lower(Fold::kCumsum)},
  };
  // clang-format on
}

}  // namespace skud
