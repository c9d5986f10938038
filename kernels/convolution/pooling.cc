#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "kernels/common/plain_family.h"
#include "kernels/convolution/sliding.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/op/sum.h"

namespace skud {
namespace {

absl::Status CheckPooling(AttributeReader& reader, Call& call) {
  const Dims x = call.view(0).shape;
  if (x.size() != 4) return Invalid("shape ", ShapeText(x), " is not N x H x W x C");
  if (x[1] == 0 || x[2] == 0) return Invalid("images of shape ", ShapeText(x), " have no pixels");
  SKUD_ASSIGN_OR_RETURN(const Dims kernel, ReadPair(reader, "kernel", 1));
  SKUD_ASSIGN_OR_RETURN(
      const Dims stride,
      ReadPair(reader, call.problem.attributes.contains("stride") ? "stride" : "kernel", 1));
  SKUD_ASSIGN_OR_RETURN(const Dims padding, ReadPair(reader, "padding", 0));
  if (2 * padding[0] > kernel[0] || 2 * padding[1] > kernel[1])
    return Invalid("padding ", ShapeText(padding), " is more than half of the kernel, ",
                   ShapeText(kernel));
  call.terms = std::min(kernel[0], x[1]) * std::min(kernel[1], x[2]);
  return CheckSliding(call, kernel, stride, padding, {1, 1}, x[3]);
}

Expected PoolingReference(bool averages, const Call& call, const Dims& at,
                          const ReadElement& read) {
  const auto& [images, height, width, channels, x, output] = SlidingOf(call);
  Sum sum(call.element);
  Number largest = -INFINITY;
  for (int64_t i = std::max<int64_t>(height.At(at[1], 0), 0);
       i < std::min(height.At(at[1], height.size), height.input); ++i) {
    for (int64_t j = std::max<int64_t>(width.At(at[2], 0), 0);
         j < std::min(width.At(at[2], width.size), width.input); ++j) {
      const Number value = read.number(0, call.view(0).PositionOf({at[0], i, j, at[3]}));
      sum.Add(value);
      if (std::isnan(value) || value > largest) largest = value;
    }
  }
  if (!averages) return {.range = Range::Of(largest).WithEitherZero()};
  const Expected total = sum.UnbatchedResult();
  const double area = CountOf({height.size, width.size});
  return {.value = total.value.value_or(0) / area, .magnitude = total.magnitude / area};
}

PlainKernel DeclarePlainPooling(const Task& task, KernelParameters& kernel) {
  const Pooling& pooling = task.form<Pooling>();
  DeclareSliding(kernel, pooling);
  return {absl::StrCat("PoolElement<", Spell(pooling.averages), ">"),
          pooling.pixels() * pooling.channels};
}

class PoolingComputation final : public ComputationOf<Pooling> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    static const PlainFamilies families("kernels/convolution/plain.cuh", DeclarePlainPooling,
                                        {&CpuPoolFamily()});
    return families.On(device);
  }

  std::vector<Problem> SmallerProblems(const Call& call) const override {
    return SmallerThan(call.problem, /*one_dim_at_a_time=*/true);
  }

  Tolerance ToleranceOf(const Call& call, const Comparison& comparison) const override {
    return form.averages ? Computation::ToleranceOf(call, comparison) : Tolerance{0, 0};
  }
};

Lowered LowerPooling(bool averages, const Call& call) {
  const Pooling pooling{SlidingOf(call), averages};
  Computation::Summary summary = SummaryOf(pooling, "pool");
  summary.key_extents.push_back(RoundedUp({pooling.channels})[0]);
  summary.work = CountOf({pooling.pixels(), pooling.channels, call.terms});
  return std::make_shared<PoolingComputation>(
      pooling, std::move(summary), Computation::Precautions{.tries_level_values = averages});
}

}  // namespace

Op PoolingOp(bool averages) {
  return {
      averages ? "avg_pool2d" : "max_pool2d",
      Category::kPooling,
      static_cast<uint16_t>(averages ? 2 : 0),
      {{{"x"}},
       {attribute::Integers("kernel", "H,W"), attribute::Integers("stride", "H,W", ""),
        attribute::Integers("padding", "H,W", "0,0")}},
      kLayerFloats,
      averages
          ? "The mean of each window of x [N,H,W,C], with its padding. The stride defaults to the "
            "kernel."
          : "The largest in each window of x [N,H,W,C], or NaN. The stride defaults to the kernel.",
      CheckPooling,
      [averages](const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
        return PoolingReference(averages, call, at, read);
      },
      [averages](const Call& call) { return LowerPooling(averages, call); }};
}

}  // namespace skud
