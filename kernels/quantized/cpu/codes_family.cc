#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/common/cpu/preparation.h"
#include "kernels/quantized/quantized.h"

namespace skud {
namespace {

constexpr char kCodesSource[] = "kernels/quantized/cpu/product.simd.h";
constexpr char kFormsSource[] = "kernels/quantized/cpu/forms.simd.h";
constexpr int64_t kPanelColumns = 16;  // As forms.simd.h has it.

// Its blocks are summed in one chain, which is accurate enough up to this many.
constexpr int64_t kMostBlocks = 4096;
constexpr int64_t kMostOwnRowsBytes = 1 << 20;

// Of a row as it is laid out. floats.simd.h and integers.simd.h have these sizes.
int64_t ArrangedBytes(const Task& task, bool has_vnni) {
  const Quantized& product = task.form<Quantized>();
  const bool takes_halves = product.bits == 8 && !has_vnni && task.device.host.vector_bytes > 16;
  return product.blocks() *
         (product.rounds_x ? product.block() * (takes_halves ? 2 : 1) + 12 : 4 * product.block());
}

bool HasRegularCodes(const Quantized& product) {
  return product.group % product.block() == 0 && product.codes.strides[1] == 1 &&
         product.first_code == 0 && product.codes.strides[0] * product.bits % 32 == 0;
}

// Has the recipe prepare those of the weights that are constants, and gives which they are.
Dims PrepareWeights(Recipe& recipe, const Task& task, const Family& family) {
  const Quantized& product = task.form<Quantized>();
  const int64_t panels = CeilDiv(product.n, kPanelColumns);
  Dims prepared(3);
  for (int slot = 1; slot < task.call.own_operands; ++slot) {
    if (!task.call.tensors[slot].is_constant) continue;
    prepared[slot - 1] = 1;
    if (slot == 1) {
      const int64_t words = product.blocks() * product.block() * product.bits / 32;
      const PreparedForm form{
          absl::StrCat("codes ", Name(task.call.view(1).element), " g", product.group),
          Element::kU32, panels * words * kPanelColumns,
          /*can_be_undone=*/HasRegularCodes(product)};
      PrepareOperand(
          recipe, task, family, product.codes, form, [&](HostBuilder& kernel, Recipe& into) {
            kernel.Indices("code_strides", {product.codes.strides[0], product.codes.strides[1],
                                            product.first_code});
            kernel.Index("flip", product.is_signed ? 128 : 0);
            kernel.Index("is_regular", HasRegularCodes(product) ? 1 : 0);
            kernel.Index("n", product.n);
            kernel.Index("group", product.group);
            kernel.Index("words", words);
            kernel.AppendTo(into, {kFormsSource},
                            absl::Substitute("PrepareCodes<$0, $1>(a, begin, end)", product.bits,
                                             product.block()),
                            panels, 64 * words);
          });
      continue;
    }
    Access factors = ElementAccess(task.call, slot);
    factors.element = WordOf(factors.element_bytes());
    const PreparedForm form{"factors", factors.element, panels * product.groups * kPanelColumns,
                            /*can_be_undone=*/true};
    PrepareOperand(recipe, task, family, factors, form, [&](HostBuilder& kernel, Recipe& into) {
      kernel.Indices("strides", factors.strides);
      kernel.Index("n", product.n);
      kernel.Index("groups", product.groups);
      kernel.AppendTo(into, {kFormsSource}, "PrepareFactors(a, begin, end)", panels,
                      64 * product.groups);
    });
  }
  return prepared;
}

struct CodesTile {
  int rows;
  int vectors;
  bool stages;
};

// For at most so many rows, with the likeliest first. Each is whole panels wide.
std::vector<CodesTile> CodesTilesFor(const Task& task, int64_t rows) {
  const int few = static_cast<int>(std::min<int64_t>(rows, 4));
  const int bytes = task.device.host.vector_bytes;
  if (bytes == 16) return {{std::min(few, 2), 4, rows > 2}};
  // A few rows wait for memory. Wide vectors keep up with it on one panel, which is one stream.
  if (bytes == 64 && rows <= 4 && task.form<Quantized>().rounds_x)
    return {{few, 1, false}, {few, rows == 1 ? 4 : 2, false}};
  // One row's f32 sums need four chains, or each product would wait for the last.
  if (rows == 1) return {{1, 4, false}, {1, 2, false}};
  if (rows <= 4) return {{few, 2, false}};
  if (bytes == 32) {
    if (rows == 8) return {{4, 2, true}, {4, 2, false}};
    return rows == 16 ? std::vector<CodesTile>{{4, 2, true}, {6, 2, true}}
                      : std::vector<CodesTile>{{6, 2, true}, {4, 2, true}};
  }
  if (rows <= 16) return {{8, 2, false}, {8, 2, true}};
  return {{12, 2, true}, {6, 4, true}};
}

class CodesKernels final : public Family {
 public:
  CodesKernels() : Family("codes", SourcesOf({kCodesSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Quantized& product = task.form<Quantized>();
    if (product.blocks() == 0 || product.blocks() > kMostBlocks) return {};
    const int64_t rows = RoundedUp({product.m})[0];
    Knob dots{"d", {{0}}};
    if (product.rounds_x && task.device.host.has_int8_dot)
      dots.choices = {{1}, {0, Prior::kGood, "dot products do twice the work an instruction"}};
    const Knob grain = GrainKnob(
        task, task.least_bytes() +
                  static_cast<int64_t>(std::min(task.computation->summary.flops / 4, 0x1p60)));
    const int64_t row_bytes = ArrangedBytes(task, /*has_vnni=*/false);

    std::vector<Offer> offers;
    const std::vector<CodesTile> tiles = CodesTilesFor(task, rows);
    for (const CodesTile& tile : tiles) {
      Knob arranging{"a"};
      if (CountOf({RoundUp(rows, tile.rows), row_bytes}) <=
          static_cast<double>(task.call.problem.contract.workspace_bytes))
        arranging.choices.push_back({1});
      if (tile.rows * row_bytes <= kMostOwnRowsBytes)
        arranging.choices.push_back(
            {0, arranging.choices.empty() ? Prior::kFavourite : Prior::kOutsider});
      Knob depth{"k", {{product.rounds_x ? 32 : 8}}};
      if (product.rounds_x && tile.stages)
        depth.choices = {
            {16},
            {8, Prior::kGood},
            {32, Prior::kGood, product.blocks() > 16 ? "" : "K is too short to differ"}};
      const Knob block{
          "r", {{128}, {256, Prior::kGood, rows > 128 ? "" : "there are too few rows to differ"}}};
      Knob prefetch{"p", {{tile.stages ? 0 : 4096}}};
      if (!tile.stages) prefetch.choices.push_back({1024, Prior::kGood});
      const Choice shape{tile.rows, &tile == tiles.data() ? Prior::kFavourite : Prior::kGood};
      for (Offer& offer : Combinations(name(), {{"m", {shape}},
                                                {"n", {{tile.vectors}}},
                                                {"s", {{tile.stages ? 1 : 0}}},
                                                depth,
                                                block,
                                                arranging,
                                                dots,
                                                prefetch,
                                                grain}))
        offers.push_back(std::move(offer));
    }
    if (!offers.empty()) ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Quantized& product = task.form<Quantized>();
    const int64_t tile_rows = variant.Get("m");
    const int64_t width = variant.Get("n") * task.device.host.vector_bytes / 4;
    const int64_t row_bytes = ArrangedBytes(task, variant.Get("d") != 0);
    const bool shares = variant.Get("a") != 0;
    const bool stages = variant.Get("s") != 0;
    const auto [block_rows, unit_columns] = UnitOf(task, variant, width, row_bytes);
    const int64_t most_columns = stages ? 256 : width;  // As product.simd.h has it.
    const int64_t blocks = product.blocks();

    Recipe recipe;
    HostBuilder kernel(task, *this, variant);
    kernel.Define(ThenSource(product.then, /*is_for_gpu=*/false));
    DeclareQuantized(kernel, product);
    kernel.Indices("prepared", PrepareWeights(recipe, task, *this));
    kernel.Index("is_regular", HasRegularCodes(product) ? 1 : 0);
    kernel.Pointer("arranged", shares ? ReserveWorkspace(recipe, task, Element::kU8,
                                                         RoundUp(product.m, tile_rows) * row_bytes)
                                      : Access{});
    kernel.Index("shares", shares ? 1 : 0);
    kernel.Index("out_pitch", product.n);
    kernel.Index("blocks", blocks);
    kernel.Index("group_blocks", product.group_blocks());
    kernel.Index("depth", product.rounds_x ? CeilDiv(blocks, CeilDiv(blocks, variant.Get("k")))
                                           : variant.Get("k"));
    kernel.Index("block_rows", block_rows);
    kernel.Index("unit_columns", unit_columns);
    DeclarePrefetching(kernel, task, variant.Get("p"), width / kPanelColumns);

    const std::string strip = absl::Substitute(
        "Strip<$0, $1, $2, $3, $4>", product.bits, product.block(), Spell(product.scales.element),
        product.offsets ? Spell(product.offsets->element) : "void", variant.Get("n"));
    const std::string body = absl::Substitute(
        "QuantizedProduct<$0, $1, $2, Then>::Run(a, begin, end, scratch)",
        product.rounds_x
            ? absl::Substitute("IntegerArithmetic<$0, $1>", strip, Spell(variant.Get("d") != 0))
            : absl::Substitute("FloatArithmetic<$0>", strip),
        tile_rows, Spell(stages));
    if (shares) {
      HostBuilder first = kernel;
      first.Index("arranges", 1);
      first.AppendTo(recipe, {kCodesSource}, body, CeilDiv(product.m, tile_rows),
                     8 * tile_rows * blocks * product.block());
    }
    kernel.Index("arranges", 0);
    constexpr int64_t kBytesPerColumn = 32 * 32 * 4;  // More than product.simd.h's Memory has.
    kernel.AppendTo(
        recipe, {kCodesSource}, body,
        CeilDiv(product.m, block_rows) * CeilDiv(product.n, unit_columns),
        CeilDiv(block_rows, 4) * unit_columns * blocks * product.block() * product.bits / 8,
        width * kBytesPerColumn + block_rows * (4 * most_columns + (shares ? 0 : row_bytes)));
    if (product.rounds_x) recipe.guarantee.math_precision = MathPrecision::kInt8;
    return recipe;
  }

 private:
  // Its rows and its columns. A thread that lays out its own rows takes as many columns as it can.
  static std::pair<int64_t, int64_t> UnitOf(const Task& task, const Variant& variant, int64_t width,
                                            int64_t row_bytes) {
    const Quantized& product = task.form<Quantized>();
    const int64_t tile_rows = variant.Get("m");
    const int64_t tiles = CeilDiv(product.m, tile_rows);
    int64_t most_tiles = CeilDiv(variant.Get("r"), tile_rows);
    if (variant.Get("a") == 0)
      most_tiles = std::min(most_tiles, kMostOwnRowsBytes / (tile_rows * row_bytes));
    const int64_t down = CeilDiv(tiles, most_tiles);
    const int64_t threads = variant.Get("g") == 0 ? 1 : task.device.processors;
    const int64_t across = down % threads == 0 || down >= 8 * threads ? 1 : threads;
    return {CeilDiv(tiles, down) * tile_rows,
            variant.Get("a") == 0 ? RoundUp(CeilDiv(product.n, across), width) : width};
  }

  // For a DirectSource, which looks so many bytes ahead in each of a strip's panels.
  static void DeclarePrefetching(HostBuilder& kernel, const Task& task, int64_t bytes,
                                 int64_t panels) {
    const Quantized& product = task.form<Quantized>();
    const int64_t blocks = product.blocks();
    const int64_t distance =
        task.call.tensors[1].is_constant ? bytes / (2 * product.block() * product.bits) : 0;
    Dims ahead;
    for (const int64_t strips : {distance / blocks, distance / blocks + 1}) {
      const int64_t further = distance + strips * (panels - 1) * blocks;
      ahead.insert(ahead.end(), {further, CeilDiv(further, product.group_blocks())});
    }
    ahead.push_back(blocks - distance % blocks);  // Its turn.
    kernel.Indices("ahead", ahead);
  }
};

}  // namespace

const Family& CpuCodesFamily() {
  static const CodesKernels family;
  return family;
}

}  // namespace skud
