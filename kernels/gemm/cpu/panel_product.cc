#include "kernels/gemm/cpu/panel_product.h"

#include <algorithm>
#include <array>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/preparation.h"

namespace skud {
namespace {

// What a block keeps in the second cache.
constexpr int64_t kSpanBytes = 192 << 10;
constexpr int64_t kBlockSumsBytes = 256 << 10;
constexpr double kLeastDotProducts = 1 << 16;

// Its rows and its units' columns, which give each thread as many units.
std::pair<int64_t, int64_t> UnitOf(const PanelProduct& product, const Variant& variant,
                                   int64_t width, int threads) {
  const int64_t rows = product.rows();
  const int64_t strips = CeilDiv(product.weights.columns, width);
  int64_t down = CeilDiv(rows, variant.Get("r"));
  int64_t across = std::max<int64_t>(strips / CeilDiv(variant.Get("c"), width), 1);
  const auto is_balanced = [&] {
    const int64_t units = product.weights.groups * down * across;
    return units % threads == 0 || units >= 8 * threads;
  };
  // Each block reads all its weights, and each unit all its rows, so the longer side is cut.
  while (!is_balanced()) {
    const bool may_cut_rows = rows / (down + 1) >= 2 * variant.Get("m");
    if (across < strips && (!may_cut_rows || strips * width / across > 2 * rows / down)) {
      ++across;
    } else if (may_cut_rows) {
      ++down;
    } else {
      break;
    }
  }
  return {CeilDiv(rows, down), CeilDiv(strips, across) * width};
}

}  // namespace

int64_t Weights::count_in_panels() const {
  return groups * RoundUp(columns, panel_columns()) *
         RoundUp(Product(terms), access.element == Element::kBf16 ? 2 : 1);
}

Access PreparePanels(Recipe& recipe, const Task& task, const Family& family,
                     const Weights& weights) {
  const Dims& strides = weights.access.strides;
  const Dims among_terms = RowMajorStrides(weights.terms);
  std::vector<Dims> dims;
  dims.reserve(3);
  for (int d = 0; d < 3; ++d) dims.push_back({weights.terms[d], strides[2 + d], among_terms[d]});
  std::ranges::stable_sort(dims, std::greater(),
                           [](const Dims& dim) { return dim[0] == 1 ? INT64_MAX : dim[1]; });
  bool is_run = true;
  for (int64_t d = 2, run = 1; d >= 0; run *= dims[d--][0])
    is_run = is_run && (dims[d][0] == 1 || dims[d][1] == run);

  const PreparedForm form{
      absl::StrCat("panels ", ShapeText({weights.groups, weights.columns, Product(weights.terms)})),
      weights.access.element, weights.count_in_panels(), /*can_be_undone=*/true};
  return PrepareOperand(
      recipe, task, family, weights.access, form, [&](HostBuilder& kernel, Recipe& into) {
        kernel.Indices("strides", {strides[0], strides[1]});
        kernel.Index("columns", weights.columns);
        kernel.Table("terms", dims, 3);
        kernel.Index("is_run", is_run ? 1 : 0);
        kernel.AppendTo(into, {"kernels/gemm/cpu/panel_form.simd.h"},
                        absl::Substitute("PreparePanels<$0>(a, begin, end)", Spell(form.element)),
                        weights.groups * CeilDiv(weights.columns, weights.panel_columns()),
                        64 * Product(weights.terms));
      });
}

std::vector<TileShape> TilesFor(const Task& task, int64_t rows, int64_t columns) {
  const HostTarget& host = task.device.host;
  if (host.vector_bytes == 16) return {{host.vector_registers >= 32 ? 6 : 2, 4}};
  const int64_t vectors =
      CeilDiv(columns * Bits(MathElement(task.call.element)) / 8, host.vector_bytes);
  // A few rows wait for memory, which gives more to several streams than to one.
  if (host.vector_bytes == 32) {
    if (vectors == 3) return {{4, 3}};
    if (rows > 2 || vectors < 8) return {{6, 2}};
    return {{static_cast<int>(rows), 4}, {6, 2}};
  }
  if (vectors <= 2) return {{8, static_cast<int>(vectors)}};
  // Wide vectors keep up with memory on one panel, and some CPUs read one stream best.
  if (rows <= 4) return {{static_cast<int>(rows), 1}, {static_cast<int>(rows), 4}};
  const bool prefers_three = RoundUp(vectors, 3) * 10 < RoundUp(vectors, 4) * 9 || rows == 8;
  return prefers_three ? std::vector<TileShape>{{8, 3}, {6, 4}}
                       : std::vector<TileShape>{{6, 4}, {8, 3}};
}

int PrefetchesFor(int64_t tiles, int64_t element_bytes) {
  return static_cast<int>(CeilDiv(std::min<int64_t>(element_bytes, 4), tiles));
}

std::vector<Offer> PanelOffers(const Task& task, const char* family, const PanelProduct& product,
                               const Knob& reading) {
  const int64_t rows = RoundedUp({product.images})[0] * RoundedUp({product.height.output})[0] *
                       RoundedUp({product.width.output})[0];
  const int64_t columns = product.weights.columns;
  const int64_t terms = Product(product.weights.terms);
  const bool is_stable = task.call.is_bit_stable();
  Knob depth{"k", {{256}}};
  if (!is_stable)
    depth.choices = {{384},
                     {256, Prior::kGood, terms > 256 ? "" : "K is too short to differ"},
                     {768, Prior::kGood, terms > 384 ? "" : "K is too short to differ"}};
  const Knob block{"r",
                   {{128},
                    {64, Prior::kGood, rows > 64 ? "" : "there are too few rows to differ"},
                    {256, Prior::kGood, rows > 128 ? "" : "there are too few rows to differ"}}};
  const Knob dots =
      DotsKnob(task, product.x.element, {product.weights.groups, rows, columns, terms});
  const Knob grain = GrainKnob(
      task, task.least_bytes() +
                static_cast<int64_t>(std::min(task.computation->summary.flops / 2, 0x1p60)));

  std::vector<Offer> offers;
  const std::vector<TileShape> tiles = TilesFor(task, rows, columns);
  for (const TileShape& tile : tiles) {
    for (const Choice& way : reading.choices) {
      // A copy of the rows must be repaid.
      const int least = way.value == 0 ? 256 : 32;
      const Knob unit{"c",
                      {{least},
                       {4 * least, Prior::kGood,
                        columns > least ? "" : "there are too few columns to differ"}}};
      const Choice shape{tile.rows, &tile == tiles.data() ? Prior::kFavourite : Prior::kGood};
      for (Offer& offer : Combinations(family, {{"m", {shape}},
                                                {"n", {{tile.vectors}}},
                                                depth,
                                                block,
                                                unit,
                                                {"a", {way}},
                                                dots,
                                                grain})) {
        const bool copies_pairs = offer.variant.Get("d") == 0 || way.value == 0;
        if (copies_pairs) offers.push_back(std::move(offer));
      }
    }
  }
  return offers;
}

void AppendPanelProduct(Recipe& recipe, const Task& task, const Family& family,
                        const Variant& variant, const PanelProduct& product) {
  const Weights& weights = product.weights;
  const Access panels = PreparePanels(recipe, task, family, weights);
  const int64_t terms = Product(weights.terms);
  const int64_t word = Bits(MathElement(task.call.element)) / 8;
  const int64_t width = variant.Get("n") * task.device.host.vector_bytes / word;
  const auto [rows, unit_columns] =
      UnitOf(product, variant, width, variant.Get("g") == 0 ? 1 : task.device.processors);
  const int64_t depth = task.call.is_bit_stable()
                            ? variant.Get("k")
                            : RoundUp(CeilDiv(terms, CeilDiv(terms, variant.Get("k"))), 8);
  const int64_t span =
      std::clamp<int64_t>(kSpanBytes / (rows * depth * word), 1, CeilDiv(terms, depth)) * depth;
  const int64_t strip_sums = rows * width * (terms > kChainStretches * depth ? 2 : 1);
  const int64_t strips =
      terms > span ? std::max<int64_t>(kBlockSumsBytes / (strip_sums * word), 1) : 1;
  const bool copies = variant.Get("a") == 0;
  const int64_t copy_pitch = RoundUp(span + 16, 32) + 16;  // An odd count of cache lines.
  const bool is_run = terms == weights.terms[2] && (product.x.strides[4] == 1 || terms == 1);

  HostBuilder kernel(task, family, variant);
  kernel.Define(ThenSource(product.then, /*is_for_gpu=*/false));
  DeclareThenArguments(kernel, product.then);
  kernel.Pointer("out", product.output);
  kernel.Index("out_pitch", weights.columns * (product.has_groups_abreast ? weights.groups : 1));
  kernel.Indices("group_steps",
                 product.has_groups_abreast ? Dims{0, weights.columns} : Dims{product.rows(), 0});
  kernel.Pointer("x", product.x);
  kernel.Indices("x_strides", product.x.strides);
  kernel.Indices("height", product.height.numbers());
  kernel.Indices("width", product.width.numbers());
  kernel.Index("channels", weights.terms[2]);
  kernel.Pointer("weights", panels);
  kernel.Index("m", product.rows());
  kernel.Index("n", weights.columns);
  kernel.Index("k", terms);
  kernel.Index("block_rows", rows);
  kernel.Index("unit_columns", unit_columns);
  kernel.Index("most_columns", terms > span ? strips * width : RoundUp(weights.columns, width));
  kernel.Index("depth", depth);
  kernel.Index("span", span);
  kernel.Index("period", kChainStretches);
  kernel.Index("strip_sums", strip_sums);
  kernel.Index("sums", strips * strip_sums);
  kernel.Index("copy_pitch", copy_pitch);
  const int64_t tiles = CeilDiv(RoundedUp({product.rows()})[0], variant.Get("m"));
  kernel.AppendTo(
      recipe, {kPanelProductSource},
      absl::Substitute("PanelProduct<$0, $1, $2, TileLayout{$3, 0, $4, $5}, $6, Then>::Run(a, "
                       "begin, end, scratch)",
                       Spell(task.call.element), variant.Get("m"), variant.Get("n"),
                       copies || is_run ? 1 : 0, PrefetchesFor(tiles, panels.element_bytes()),
                       Spell(variant.Get("d") != 0), Spell(copies)),
      weights.groups * CeilDiv(product.rows(), rows) * CeilDiv(weights.columns, unit_columns),
      static_cast<int64_t>(std::min(CountOf({rows + 4, unit_columns, terms}), 0x1p60)),
      strips * strip_sums * word + RoundUp(rows, 8) * 8 +
          (copies ? rows * copy_pitch * word : (is_run ? 0 : span * 8)));
  if (variant.Get("d") != 0) recipe.guarantee = GuaranteeOfDots(task);
}

Knob DotsKnob(const Task& task, Element element, const Dims& extents) {
  if (element != Element::kBf16 || !task.device.host.has_bf16_dot || task.call.is_bit_stable())
    return {"d", {{0}}};
  double products = 1;
  for (const int64_t extent : RoundedUp(extents)) products *= static_cast<double>(extent);
  if (products < kLeastDotProducts)
    return {"d", {{0}, {1, Prior::kGood, "it is too small to gain by dot products"}}};
  return {"d", {{1}, {0, Prior::kGood, "dot products do twice the work an instruction"}}};
}

// Like a tensor core, the instruction has its own order and rounding.
PrecisionGuarantee GuaranteeOfDots(const Task& task) {
  const std::array fragments{Type::Matrix({MatrixRole::kA, 1, 1, 2, Element::kBf16}),
                             Type::Matrix({MatrixRole::kAccumulator, 1, 1, 2, Element::kF32})};
  return DeriveGuarantee(task.call.element, task.math(), fragments);
}

}  // namespace skud
