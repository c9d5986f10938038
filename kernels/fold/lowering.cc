#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "kernels/common/access.h"
#include "kernels/fold/families.h"
#include "kernels/map/computation.h"
#include "kernels/map/simplify.h"
#include "kernels/op/shapes.h"

namespace skud {
namespace {

// Some of the input's dims, as a map from the input to the output. They are merged, unless each
// `stays_apart`.
Map Merged(const Call& call, const Dims& dims, const Access& input, const Dims& output_strides,
           bool stays_apart = false) {
  Map map{.inputs = {{}}};
  for (const int64_t d : dims) {
    if (call.view(0).shape[d] == 1 && stays_apart) continue;
    map.extents.push_back(call.view(0).shape[d]);
    map.inputs[0].strides.push_back(input.strides[d]);
    map.output.strides.push_back(output_strides[d]);
  }
  if (!stays_apart || map.extents.empty()) MergeDims(map);
  return map;
}

// Whether the origin and the strides are multiples of `lanes`, but for a stride of 1 along `dim`.
bool RunsEvenly(const Access& access, const Dims& extents, size_t dim, int lanes) {
  for (size_t d = 0; d < extents.size(); ++d) {
    if (d != dim && extents[d] > 1 && access.strides[d] % lanes != 0) return false;
  }
  return access.strides[dim] == 1 && extents[dim] % lanes == 0 && access.origin % lanes == 0;
}

void Classify(const Call& call, Reduction& reduction) {
  const int lanes = kVectorBytes / static_cast<int>(reduction.input.element_bytes());
  Dims extents = reduction.outer;
  extents.insert(extents.end(), reduction.inner.begin(), reduction.inner.end());
  const size_t last = extents.size() - 1;
  if (reduction.input.strides[last] == 1 && extents[last] > 1) reduction.lanes = lanes;
  reduction.even = RunsEvenly(reduction.input, extents, last, lanes) &&
                   (!reduction.rewrites || RunsEvenly(reduction.output, extents, last, lanes)) &&
                   std::ranges::all_of(reduction.parameters, [&](const Access& p) {
                     return RunsEvenly(p, {extents[last]}, 0, lanes);
                   });
  if (!reduction.rewrites &&
      RunsEvenly(reduction.input, extents, reduction.outer.size() - 1, lanes))
    reduction.column_lanes = lanes;
  const int64_t length = Product(reduction.inner);
  if (call.is_bit_stable()) reduction.length_class = length <= 256 ? 1 : (length <= 16384 ? 2 : 3);
}

// What a fold of no elements gives.
Lowered Filled(const Call& call, Fold fold) {
  const int slot = call.operand_count();
  Map map{.function = Function::kFill,
          .extents = call.view(slot).shape,
          .output = WordAccess(call, slot)};
  const Number value = fold == Fold::kSum ? 0 : (fold == Fold::kMean ? NAN : -INFINITY);
  map.scalar_element = map.output.element;
  map.scalar = Encode(call.view(slot).element, value).value_or(ElementBits{});
  return LowerToMaps({map});
}

class FoldComputation final : public ComputationOf<Reduction> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu()) return {&CudaColumnsFamily(), &CudaReduceFamily()};
    if (!device.has_host_kernels()) return {&FoldLoopFamily()};
    return {&FoldLoopFamily(), &CpuStripsFamily(), &CpuRowsFamily(), &CpuColumnsFamily()};
  }

  std::optional<Problem> RowAlone(const Call& call) const override {
    Problem alone = call.problem;
    for (int d = 0; d < call.view(0).rank(); ++d) {
      if (std::ranges::count(call.attributes.dims, d) == 0)
        alone.operands[0] = LastAlong(alone.operands[0], d);
    }
    return alone;
  }
};

Computation::Summary SummaryOf(const Reduction& reduction) {
  Dims extents = reduction.outer;
  extents.insert(extents.end(), reduction.inner.begin(), reduction.inner.end());
  const Element element = reduction.input.element;
  const bool adds = reduction.fold == Fold::kSum || reduction.fold == Fold::kCumsum;
  Computation::Summary summary{
      .structure =
          absl::StrCat("fold r", reduction.outer.size(), "+", reduction.inner.size(),
                       reduction.lanes == 1 ? " strided" : (reduction.even ? " even" : " ragged"),
                       reduction.column_lanes > 0 ? " columns" : ""),
      .key_extents = RoundedUp(extents),
      .math = adds && !IsFloat(element) ? Element::kI64 : MathElement(element),
      .least_bytes = DistinctBytes(reduction.input, extents) + reduction.output.storage_bytes,
      .work = CountOf(extents)};
  if (reduction.length_class > 0)
    absl::StrAppend(&summary.structure, " order", reduction.length_class);
  for (const Access& parameter : reduction.parameters)
    summary.least_bytes += DistinctBytes(parameter, reduction.inner);
  return summary;
}

}  // namespace

Lowered LowerFold(Fold fold, const Call& call) {
  const Operand& x = call.view(0);
  if (x.elements() == 0) return Filled(call, fold);
  Reduction reduction{.fold = fold,
                      .input = ElementAccess(call, 0),
                      .output = ElementAccess(call, call.operand_count()),
                      .eps = static_cast<double>(call.attributes.value),
                      .rewrites = call.op->category != Category::kReduction};
  for (int slot = 1; slot < call.operand_count(); ++slot)
    reduction.parameters.push_back(ElementAccess(call, slot));

  Dims folded = call.attributes.dims;
  Dims kept;
  Dims output_strides(x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    const bool is_kept = std::ranges::count(folded, d) == 0;
    if (is_kept || reduction.rewrites)
      output_strides[d] = reduction.output.strides[reduction.rewrites ? d : kept.size()];
    if (is_kept) kept.push_back(d);
  }
  // Under batch_invariant the strides must not decide the order of a sum.
  const bool is_invariant = call.is_batch_invariant();
  std::ranges::stable_sort(folded, std::greater(), [&](int64_t d) {
    return is_invariant ? -d : std::abs(reduction.input.strides[d]);
  });
  const Map outer = Merged(call, kept, reduction.input, output_strides);
  const Map inner = Merged(call, folded, reduction.input, output_strides, is_invariant);
  const auto joined = [](Dims first, const Dims& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  reduction.outer = outer.extents;
  reduction.inner = inner.extents;
  reduction.input.strides = joined(outer.inputs[0].strides, inner.inputs[0].strides);
  reduction.output.strides = joined(outer.output.strides, inner.output.strides);
  Classify(call, reduction);

  return std::make_shared<FoldComputation>(
      reduction, SummaryOf(reduction),
      Computation::Precautions{.tries_level_values = IsFloat(x.element),
                               .shortens_long_sums = true});
}

}  // namespace skud
