#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/preparation.h"
#include "kernels/convolution/sliding.h"
#include "kernels/gemm/cpu/panel_product.h"

namespace skud {
namespace {

constexpr char kWinogradSource[] = "kernels/convolution/cpu/winograd.simd.h";
constexpr int64_t kPanel = 16;

int64_t PointsOf(const Variant& variant) { return (variant.Get("f") + 2) * (variant.Get("f") + 2); }

// An odd count of cache lines.
int64_t PitchFor(int64_t floats) { return (CeilDiv(floats, kPanel) | 1) * kPanel; }

// The tiles and the filters of a unit, which give each thread as many units.
std::pair<int64_t, int64_t> WinogradUnit(const Convolution& convolution, const Variant& variant,
                                         int64_t tiles, int64_t width, int threads) {
  constexpr int64_t kMostBytes = 1536 << 10;
  const int64_t fitting =
      kMostBytes / (PointsOf(variant) * (PitchFor(convolution.channels) + width) * 4);
  const int64_t strips = CeilDiv(convolution.filters, width);
  int64_t down = CeilDiv(tiles, std::min<int64_t>(variant.Get("t"), fitting));
  int64_t across = 1;
  // A cut along the filters repeats a transform of the inputs, and one along the tiles a read of
  // the weights.
  while (down * across % threads != 0 && down * across < 8 * threads) {
    if (across < strips && (tiles / (down + 1) < 12 || convolution.filters / across >= 256)) {
      ++across;
    } else if (down < tiles) {
      ++down;
    } else {
      break;
    }
  }
  return {CeilDiv(tiles, down), CeilDiv(strips, across) * width};
}

class WinogradKernels final : public Family {
 public:
  WinogradKernels() : Family("winograd", SourcesOf({kWinogradSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    constexpr int64_t kMostChannels = 2048;  // As winograd.simd.h has it.
    const Convolution& convolution = task.form<Convolution>();
    if (!task.computation->summary.heeds_winograd || convolution.channels < 8 ||
        convolution.channels > kMostChannels || convolution.filters < 8)
      return {};
    const int64_t pixels = Product(
        RoundedUp({convolution.images, convolution.height.output, convolution.width.output}));
    const Knob size{
        "f",
        {{4, Prior::kFavourite, pixels < 64 ? "its tiles would be mostly empty" : ""},
         {2, Prior::kFavourite,
          pixels > 1024 && convolution.height.output > 2 ? "larger tiles save more" : ""}}};
    const Knob block{
        "t",
        {{30},
         {18, Prior::kFavourite, pixels > 64 ? "" : "there are too few tiles to differ"},
         {60, Prior::kFavourite, pixels > 64 ? "" : "there are too few tiles to differ"}}};
    std::vector<Offer> offers = Combinations(
        name(),
        {size, block, GrainKnob(task, static_cast<int64_t>(std::min(16 * task.work(), 0x1p60)))});
    // It is never a default, since only a race can tell whether its larger weights are repaid.
    Demote(offers, Prior::kGood);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Convolution& convolution = task.form<Convolution>();
    const int side = variant.Get("f");
    const int64_t tiles = convolution.images * CeilDiv(convolution.height.output, side) *
                          CeilDiv(convolution.width.output, side);
    const TileShape shape = TilesFor(task, INT32_MAX, convolution.filters)[0];
    const int64_t width = shape.vectors * task.device.host.vector_bytes / 4;
    const auto [block_tiles, unit_filters] = WinogradUnit(
        convolution, variant, tiles, width, variant.Get("g") == 0 ? 1 : task.device.processors);
    const int64_t point_pitch = PitchFor(block_tiles * PitchFor(convolution.channels));

    Recipe recipe;
    HostBuilder kernel(task, *this, variant);
    kernel.Define(ThenSource(convolution.then, /*is_for_gpu=*/false));
    DeclareThenArguments(kernel, convolution.then);
    DeclareSliding(kernel, convolution);
    kernel.Index("out_pitch", convolution.filters);
    kernel.Pointer("weights", PrepareFilters(recipe, task, variant));
    kernel.Index("filters", convolution.filters);
    kernel.Index("tiles", tiles);
    kernel.Index("block_tiles", block_tiles);
    kernel.Index("unit_filters", unit_filters);
    kernel.Index("tile_pitch", PitchFor(convolution.channels));
    kernel.Index("point_pitch", point_pitch);
    kernel.Index("depth",
                 RoundUp(CeilDiv(convolution.channels, CeilDiv(convolution.channels, 256)), 4));
    constexpr int64_t kOutputsBytes = 64 << 10;
    kernel.AppendTo(
        recipe, {kWinogradSource},
        absl::Substitute(
            "Winograd<$0, $1, $2, $3, Then>::Run(a, begin, end, scratch)", side, shape.rows,
            shape.vectors,
            PrefetchesFor(
                CeilDiv(std::min<int64_t>(RoundedUp({tiles})[0], variant.Get("t")), shape.rows),
                4)),
        CeilDiv(tiles, block_tiles) * CeilDiv(convolution.filters, unit_filters),
        block_tiles * unit_filters * convolution.channels * PointsOf(variant),
        PointsOf(variant) * (point_pitch + PitchFor(block_tiles * width)) * 4 + kOutputsBytes);
    recipe.guarantee.math_precision = MathPrecision::kWinogradF32;
    recipe.guarantee.bit_stable_on_same_hardware = false;
    return recipe;
  }

 private:
  Access PrepareFilters(Recipe& recipe, const Task& task, const Variant& variant) const {
    const Convolution& convolution = task.form<Convolution>();
    const int64_t panel_size = PointsOf(variant) * convolution.channels * kPanel;
    const int64_t panels = CeilDiv(convolution.filters, kPanel);
    const PreparedForm form{absl::StrCat("winograd ", variant.Get("f")), Element::kF32,
                            panels * panel_size, /*can_be_undone=*/false};
    return PrepareOperand(
        recipe, task, *this, convolution.w, form, [&](HostBuilder& kernel, Recipe& into) {
          kernel.Indices("strides", convolution.w.strides);
          kernel.Index("channels", convolution.channels);
          kernel.Index("filters", convolution.filters);
          kernel.AppendTo(into, {kWinogradSource},
                          absl::StrCat("TransformFilters<", variant.Get("f"), ">(a, begin, end)"),
                          panels, 4 * panel_size);
        });
  }
};

}  // namespace

const Family& CpuWinogradFamily() {
  static const WinogradKernels family;
  return family;
}

}  // namespace skud
