#include "kernels/convolution/convolution.h"

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "kernels/chain/source.h"
#include "kernels/common/plain_family.h"
#include "kernels/convolution/sliding.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/op/sum.h"

namespace skud {
namespace {

int64_t GroupsOf(const Call& call) { return call.attributes.amounts[0]; }

absl::Status CheckConvolution(AttributeReader& reader, Call& call) {
  const Dims x = call.view(0).shape;
  const Dims w = call.view(1).shape;
  if (x.size() != 4 || w.size() != 4)
    return Invalid("shapes ", ShapeText(x), " and ", ShapeText(w),
                   " are not N x H x W x C and O x KH x KW x C/groups");
  SKUD_ASSIGN_OR_RETURN(const int64_t groups, reader.Integer("groups"));
  if (groups < 1 || x[3] % groups != 0 || w[0] % groups != 0)
    return Invalid("groups=", groups, " does not divide both ", x[3], " channels and ", w[0],
                   " filters");
  if (w[3] != x[3] / groups)
    return Invalid("the filters have ", w[3], " channels, but a group of the input has ",
                   x[3] / groups, "; channels are the last dim");
  SKUD_ASSIGN_OR_RETURN(const Dims stride, ReadPair(reader, "stride", 1));
  SKUD_ASSIGN_OR_RETURN(const Dims padding, ReadPair(reader, "padding", 0));
  SKUD_ASSIGN_OR_RETURN(const Dims dilation, ReadPair(reader, "dilation", 1));
  SKUD_RETURN_IF_ERROR(CheckSliding(call, {w[1], w[2]}, stride, padding, dilation, w[0]));
  call.attributes.amounts = {groups};
  call.terms = w[0] > 0 ? call.view(1).elements() / w[0] : 0;
  return CheckThen(reader, call);
}

Convolution ConvolutionOf(const Call& call) {
  return {SlidingOf(call), GroupsOf(call), call.view(1).shape[0], ElementAccess(call, 1)};
}

bool MayUseWinograd(const Call& call) {
  return call.problem.contract.allow_winograd && !call.is_bit_stable() &&
         ConvolutionOf(call).suits_winograd();
}

Expected ConvolutionReference(const Call& call, int /*slot*/, const Dims& at,
                              const ReadElement& read) {
  const Sliding& sliding = SlidingOf(call);
  const Operand& x = call.view(0);
  const Operand& w = call.view(1);
  const int64_t first_channel = at[3] / (w.shape[0] / GroupsOf(call)) * w.shape[3];
  Sum sum(call.element);
  for (int64_t i = 0; i < w.shape[1] && w.shape[3] > 0; ++i) {
    for (int64_t j = 0; j < w.shape[2]; ++j) {
      const Dims pixel{at[0], sliding.height.At(at[1], i), sliding.width.At(at[2], j),
                       first_channel};
      if (!sliding.height.Has(pixel[1]) || !sliding.width.Has(pixel[2])) continue;
      const int64_t x_start = x.PositionOf(pixel);
      const int64_t w_start = w.PositionOf({at[3], i, j, 0});
      for (int64_t c = 0; c < w.shape[3]; ++c)
        sum.Add(read.number(0, x_start + c * x.strides[3]) *
                read.number(1, w_start + c * w.strides[3]));
    }
  }
  Expected expected = sum.UnbatchedResult();
  if (MayUseWinograd(call)) expected.magnitude *= 10;
  return StatesThen(call) ? ThroughThen(call, expected, at, read) : expected;
}

PlainKernel DeclarePlainConvolution(const Task& task, KernelParameters& kernel) {
  const Convolution& convolution = task.form<Convolution>();
  DeclareSliding(kernel, convolution);
  kernel.Pointer("w", convolution.w);
  kernel.Indices("w_strides", convolution.w.strides);
  kernel.Index("groups", convolution.groups);
  kernel.Index("filters", convolution.filters);
  DeclareThenArguments(kernel, convolution.then);
  return {"ConvolveElement<Then>", convolution.pixels() * convolution.filters,
          ThenSource(convolution.then, task.device.is_gpu())};
}

class ConvolutionComputation final : public ProductOf<Convolution> {
 public:
  using ProductOf::ProductOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    static const PlainFamilies families("kernels/convolution/plain.cuh", DeclarePlainConvolution,
                                        {&CpuDepthwiseFamily(), &CpuPatchesFamily()},
                                        {&CpuWinogradFamily()});
    return families.On(device);
  }

  // The groups follow the channels.
  std::vector<Problem> SmallerProblems(const Call& call) const override {
    std::vector<Problem> proposals = SmallerThan(call.problem, /*one_dim_at_a_time=*/true);
    for (Problem& problem : proposals) {
      if (form.groups > 1 && problem.operands[1].shape[3] > 0)
        problem.attributes["groups"] =
            absl::StrCat(problem.operands[0].shape[3] / problem.operands[1].shape[3]);
    }
    return proposals;
  }

  std::optional<Problem> RowAlone(const Call& call) const override {
    std::optional<Problem> alone = LastRowOf(call.problem, call.operand_count(), /*kept=*/0);
    for (int slot = 0; alone && slot < call.operand_count(); ++slot) {
      if (slot != 1) alone->operands[slot] = LastAlong(call.view(slot), call.view(slot).rank() - 4);
    }
    return alone;
  }

  // Padding may or may not be multiplied by a weight that is not finite, and Winograd's transforms
  // spread such an input over its tile.
  std::string InputPattern(const Call& call, int slot, Values values) const override {
    const bool stays_finite =
        values == Values::kSpecial && (slot == 1 || (slot == 0 && MayUseWinograd(call)));
    return ProductOf::InputPattern(call, slot, stays_finite ? Values::kRandom : values);
  }
};

Lowered LowerConvolution(const Call& call) {
  Convolution convolution = ConvolutionOf(call);
  convolution.then = ThenOf(call);
  const char* const kind =
      convolution.is_depthwise() ? "depthwise" : (convolution.groups > 1 ? "grouped" : "conv");
  Computation::Summary summary = SummaryOf(convolution, kind);
  absl::StrAppend(&summary.structure, convolution.reads_nothing() ? " empty" : "",
                  call.tensors[1].is_constant ? " const" : "", convolution.then.structure());
  summary.key_extents.insert(summary.key_extents.end(),
                             {convolution.channels, convolution.filters, convolution.groups});
  summary.least_bytes += call.view(1).elements() * convolution.w.element_bytes();
  const double outputs = CountOf({convolution.pixels(), convolution.filters});
  summary.flops = 2 * outputs * static_cast<double>(convolution.terms());
  summary.work = summary.flops / 32 + outputs;
  summary.heeds_winograd = MayUseWinograd(call);
  const Computation::Precautions precautions{.tries_level_values = convolution.terms() > 2048};
  return std::make_shared<ConvolutionComputation>(std::move(convolution), std::move(summary),
                                                  precautions);
}

}  // namespace

bool Convolution::suits_winograd() const {
  const auto suits = [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  return x.element == Element::kF32 && groups == 1 && suits(height) && suits(width) &&
         is_channels_last() && !reads_nothing();
}

Op ConvolutionOp() {
  return {"conv2d",
          Category::kConvolution,
          0,
          {{{"x"}, {"w"}},
           WithThen({attribute::Integers("stride", "H,W", "1,1"),
                     attribute::Integers("padding", "H,W", "0,0"),
                     attribute::Integers("dilation", "H,W", "1,1"),
                     attribute::Integer("groups", "1")})},
          kLayerFloats,
          "Images x [N,H,W,C] by filters w [O,KH,KW,C/groups], which gives [N,H',W',O].",
          CheckConvolution,
          ConvolutionReference,
          LowerConvolution};
}

}  // namespace skud
