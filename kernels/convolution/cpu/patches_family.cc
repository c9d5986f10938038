#include "absl/strings/substitute.h"
#include "kernels/common/cpu/preparation.h"
#include "kernels/convolution/sliding.h"
#include "kernels/gemm/cpu/panel_product.h"

namespace skud {
namespace {

constexpr char kPaddingSource[] = "kernels/convolution/cpu/padding.simd.h";

enum Reading : uint8_t { kCopied, kInPlace, kPadded };

PanelProduct PanelProductOf(const Convolution& convolution) {
  const int64_t channels = convolution.channels / convolution.groups;
  const int64_t filters = convolution.filters / convolution.groups;
  PanelProduct product{convolution.x,
                       convolution.images,
                       convolution.height,
                       convolution.width,
                       {convolution.w,
                        convolution.groups,
                        filters,
                        {convolution.height.size, convolution.width.size, channels}},
                       convolution.output,
                       /*has_groups_abreast=*/true,
                       convolution.then};
  product.x.strides.insert(product.x.strides.begin(), channels * convolution.x.strides[3]);
  Dims& strides = product.weights.access.strides;
  strides.insert(strides.begin(), filters * strides[0]);
  return product;
}

// The extent of the padded input that so many outputs read.
double ReachOf(const Window& window, int64_t outputs) {
  return CountOf({outputs - 1, window.stride}) + CountOf({window.size - 1, window.dilation}) + 1;
}

Knob ReadingKnob(const Convolution& convolution, const PanelProduct& product) {
  constexpr double kMostPaddedBytes = 40 << 20;
  const Dims most =
      RoundedUp({convolution.images, convolution.height.output, convolution.width.output});
  const double padded_bytes = CountOf({most[0], convolution.channels, 4}) *
                              ReachOf(convolution.height, most[1]) *
                              ReachOf(convolution.width, most[2]);
  const bool has_few_channels = product.weights.terms[2] < 16;
  const bool has_taps = convolution.height.size * convolution.width.size > 1;
  Knob knob{"a"};
  if (product.is_in_place() && (convolution.is_channels_last() || has_few_channels)) {
    knob.choices.push_back({kInPlace});
  } else if (has_taps && padded_bytes <= kMostPaddedBytes) {
    knob.choices.push_back({kPadded});
  }
  const bool has_rival = !knob.choices.empty();
  knob.choices.push_back({kCopied, has_rival ? Prior::kGood : Prior::kFavourite,
                          has_rival && has_few_channels ? "its runs are too short to copy" : ""});
  return knob;
}

class PatchesKernels final : public Family {
 public:
  PatchesKernels() : Family("patches", SourcesOf({kPanelProductSource, kPaddingSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Convolution& convolution = task.form<Convolution>();
    if (convolution.reads_nothing() || convolution.is_depthwise()) return {};
    const PanelProduct product = PanelProductOf(convolution);
    std::vector<Offer> offers =
        PanelOffers(task, name(), product, ReadingKnob(convolution, product));
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    Convolution convolution = task.form<Convolution>();
    Recipe recipe;
    if (variant.Get("a") == kPadded) AppendPadding(recipe, task, variant, convolution);
    AppendPanelProduct(recipe, task, *this, variant, PanelProductOf(convolution));
    return recipe;
  }

 private:
  // The convolution then reads the copy, and has no padding.
  void AppendPadding(Recipe& recipe, const Task& task, const Variant& variant,
                     Convolution& convolution) const {
    const Dims shape{convolution.images,
                     static_cast<int64_t>(ReachOf(convolution.height, convolution.height.output)),
                     static_cast<int64_t>(ReachOf(convolution.width, convolution.width.output)),
                     convolution.channels};
    Access padded = ReserveWorkspace(recipe, task, Element::kF32, Product(shape));
    // A few channels that lie apart stay so, since whole rows are quicker to copy.
    const bool is_planar = convolution.channels < 16 && !convolution.is_channels_last();
    const int64_t planes = is_planar ? convolution.channels : 1;
    padded.strides = RowMajorStrides(shape);
    if (is_planar) padded.strides = {padded.strides[0], shape[2], 1, shape[1] * shape[2]};
    HostBuilder kernel(task, *this, variant);
    DeclareSliding(kernel, convolution);
    kernel.Pointer("padded", padded);
    kernel.Index("planes", planes);
    kernel.Indices("padded_shape", {shape[1], shape[2]});
    kernel.AppendTo(recipe, {kPaddingSource},
                    absl::Substitute("PadImages<$0>(a, begin, end)", Spell(task.call.element)),
                    shape[0] * planes * shape[1], 8 * padded.strides[1]);
    convolution.x = padded;
    convolution.height.padding = convolution.width.padding = 0;
  }
};

}  // namespace

const Family& CpuPatchesFamily() {
  static const PatchesKernels family;
  return family;
}

}  // namespace skud
