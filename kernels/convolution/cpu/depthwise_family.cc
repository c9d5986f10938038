#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/convolution/sliding.h"
#include "kernels/gemm/cpu/panel_product.h"

namespace skud {
namespace {

constexpr char kDepthwiseSource[] = "kernels/convolution/cpu/depthwise.simd.h";

class DepthwiseKernels final : public Family {
 public:
  DepthwiseKernels() : Family("depthwise", SourcesOf({kDepthwiseSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    constexpr int64_t kMostTermsInAChain = 4096;
    const Convolution& convolution = task.form<Convolution>();
    if (convolution.reads_nothing() || !convolution.is_depthwise() ||
        convolution.terms() > kMostTermsInAChain)
      return {};
    // Images are most often multiples of 7 wide, and sequences of 8.
    Knob pixels{"p",
                {{7},
                 {8, Prior::kGood},
                 {4, Prior::kGood,
                  convolution.width.output > 4 ? "its sums would wait for each other" : ""}}};
    if (task.device.host.vector_registers >= 32)
      pixels.choices.push_back(
          {14, Prior::kGood, convolution.width.output > 8 ? "" : "half its sums would be unused"});
    std::vector<Offer> offers = Combinations(name(), {pixels, GrainKnob(task)});
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    constexpr int64_t kChunk = 256;  // As depthwise.simd.h has it.
    const Convolution& convolution = task.form<Convolution>();
    const Window& width = convolution.width;
    Weights weights{
        convolution.w, 1, convolution.channels, {convolution.height.size, width.size, 1}};
    weights.access.strides.insert(weights.access.strides.begin(), 0);
    const bool shares_inputs = width.dilation == 1 && width.stride <= 2 && width.size <= 7;

    Recipe recipe;
    HostBuilder kernel(task, *this, variant);
    kernel.Define(ThenSource(convolution.then, /*is_for_gpu=*/false));
    DeclareThenArguments(kernel, convolution.then);
    DeclareSliding(kernel, convolution);
    kernel.Index("out_pitch", convolution.channels);
    kernel.Pointer("weights", PreparePanels(recipe, task, *this, weights));
    const int64_t units =
        convolution.images * convolution.height.output * CeilDiv(convolution.channels, kChunk);
    kernel.AppendTo(
        recipe, {kDepthwiseSource},
        absl::Substitute("Depthwise<$0, $1, $2, $3, Then>::Run(a, begin, end, scratch)",
                         Spell(task.call.element), variant.Get("p"), shares_inputs ? width.size : 0,
                         shares_inputs ? width.stride : 0),
        units, width.output * std::min(convolution.channels, kChunk) * (8 + convolution.terms()),
        variant.Get("p") * kChunk * 4);
    return recipe;
  }
};

}  // namespace

const Family& CpuDepthwiseFamily() {
  static const DepthwiseKernels family;
  return family;
}

}  // namespace skud
