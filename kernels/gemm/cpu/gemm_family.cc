#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/gemm/cpu/panel_product.h"
#include "kernels/gemm/families.h"
#include "kernels/gemm/gemm.h"

namespace skud {

namespace {

// Up to this many rows, a GEMM is bound by reading B.
constexpr int64_t kSkinnyRows = 4;

int64_t SumBytes(const Gemm& gemm) { return Bits(MathElement(gemm.a.element)) / 8; }

// A core makes a product in about the time that it moves a byte of its cache.
int64_t WorkBytes(const Gemm& gemm, int64_t rows, int64_t columns) {
  const double products = static_cast<double>(rows * columns) * static_cast<double>(gemm.k + 1);
  return static_cast<int64_t>(std::min(products, 0x1p60));
}

Knob GemmGrainKnob(const Task& task) {
  const Gemm& gemm = task.form<Gemm>();
  return GrainKnob(task, task.least_bytes() + WorkBytes(gemm, gemm.batch * gemm.m, gemm.n));
}

// Adds what both families' kernels take, and gives the number of blocks.
int64_t AddOperands(HostBuilder& kernel, const Gemm& g, int64_t rows, int64_t columns) {
  const std::vector<Loop> loops{
      {CeilDiv(g.m, rows), {rows * g.output.strides[1], rows * g.a.strides[1], 0, rows, 0}},
      {CeilDiv(g.n, columns),
       {columns * g.output.strides[2], 0, columns * g.b.strides[2], 0, columns}},
      {g.batch, {g.output.strides[0], g.a.strides[0], g.b.strides[0]}}};
  kernel.Pointer("out", g.output);
  kernel.Pointer("a", g.a);
  kernel.Pointer("b", g.b);
  kernel.Define(ThenSource(g.then, /*is_for_gpu=*/false));
  DeclareThenArguments(kernel, g.then);
  kernel.Nest("nest", loops, 5);
  kernel.Indices("a_strides", {g.a.strides[1], g.a.strides[2]});
  kernel.Indices("b_strides", {g.b.strides[1], g.b.strides[2]});
  kernel.Index("m", g.m);
  kernel.Index("n", g.n);
  kernel.Index("k", g.k);
  kernel.Index("block_columns", columns);
  kernel.Index("period", kChainStretches);
  return StepsOf(loops);
}

// Whether the skinny family has a fast variant for it.
bool IsSkinny(const Task& task) {
  const Gemm& gemm = task.form<Gemm>();
  return !task.call.is_bit_stable() &&
         ((gemm.m <= kSkinnyRows && FormOfB(gemm).contiguous) ||
          (gemm.n <= kSkinnyRows && FormOfA(gemm).contiguous && gemm.then.is_flat()));
}

// For a B whose rows are contiguous words of the math precision.
Knob InPlaceKnob(const Gemm& gemm) {
  constexpr int64_t kLikelyRows = 32;
  constexpr int64_t kMostRows = 128;
  if (gemm.m <= kLikelyRows) return {"i", {{1}, {0, Prior::kGood}}};
  return {"i", {{0}, {1, Prior::kGood, gemm.m > kMostRows ? "so many rows repay packing B" : ""}}};
}

// Whether it is one of the offers, but for its depth and its block, which are not compiled in.
// Stored decisions and pins have these.
bool HasOtherBlocking(const Variant& variant, const std::vector<Offer>& offers, bool is_stable) {
  const int depth = variant.Get("k");
  const int block = variant.Get("b");
  const auto is_alike = [&](const Offer& offer) {
    return offer.variant.With("k", depth).With("b", block) == variant;
  };
  // A wider block's sums would not fit in the scratch memory.
  return (is_stable ? depth == 256 : std::set{32, 64, 128, 256, 384, 512}.contains(depth)) &&
         std::set{16, 32, 64, 128, 256, 512}.contains(block) && block <= 8 * depth &&
         std::ranges::any_of(offers, is_alike);
}

class TilesKernels final : public Family {
 public:
  TilesKernels() : Family("tiles", SourcesOf({"kernels/gemm/cpu/tiles.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Gemm& gemm = task.form<Gemm>();
    const bool is_stable = task.call.is_bit_stable();
    Knob depth{"k", {{256}}};
    if (!is_stable)
      depth.choices.push_back({512, Prior::kGood, gemm.k > 256 ? "" : "K is too short to differ"});
    // With one row or one column, the time goes into packing.
    const Knob dots =
        DotsKnob(task, gemm.a.element,
                 std::min(gemm.m, gemm.n) == 1 ? Dims{} : Dims{gemm.batch, gemm.m, gemm.n, gemm.k});
    const Knob block{"b", {{256}, {128, Prior::kGood}, {512, Prior::kGood}}};

    std::vector<Offer> offers;
    const std::vector<Shape> shapes = ShapesFor(task, gemm);
    for (const Shape& shape : shapes) {
      const Choice rows{
          shape.rows, &shape == shapes.data() ? Prior::kFavourite : Prior::kGood,
          shape.cost > kMostCost * shapes[0].cost ? "its tiles would be partly empty" : ""};
      std::vector<Knob> knobs{{"m", {rows}}, {"n", {{shape.vectors}}}, depth, block,
                              dots,          GemmGrainKnob(task)};
      if (Bits(gemm.b.element) >= 32 && FormOfB(gemm).contiguous == 2)
        knobs.push_back(InPlaceKnob(gemm));
      for (Offer& offer : Combinations(name(), knobs)) offers.push_back(std::move(offer));
    }
    if (IsSkinny(task)) {
      Demote(offers, Prior::kGood,
             std::min(gemm.m, gemm.n) == 1 ? "its tiles would be mostly empty" : "");
    } else {
      ChoosePlain(offers);
    }
    return {offers, [offers, is_stable](const Variant& variant) {
              return HasOtherBlocking(variant, offers, is_stable);
            }};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Gemm& gemm = task.form<Gemm>();
    const bool pairs = variant.Get("d") != 0;
    const int64_t word = SumBytes(gemm);
    const int64_t words = variant.Get("k");
    const int64_t width = variant.Get("n") * task.device.host.vector_bytes / word;
    const int64_t depth = pairs ? 2 * words : words;
    const int64_t copies = gemm.k > kChainStretches * depth ? 2 : 1;  // Of the sums.
    const auto [rows, columns] =
        Blocks(gemm, variant.Get("m"), width, (int64_t{variant.Get("b")} << 10) / (words * word),
               kMostSumsBytes / copies, variant.Get("g") == 0 ? 1 : task.device.processors);

    HostBuilder kernel(task, *this, variant);
    const int64_t blocks = AddOperands(kernel, gemm, rows, columns);
    kernel.Index("block_rows", rows);
    kernel.Index("depth", depth);
    kernel.Index("out_pitch", gemm.n);
    kernel.Index("reads_b_in_place", gemm.b.strides[2] == 1 ? variant.Get("i") : 0);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {"kernels/gemm/cpu/tiles.simd.h"},
        absl::Substitute("Tiles<$0, $1, $2, $3, Then>::Run(a, begin, end, scratch)",
                         Spell(gemm.a.element), variant.Get("m"), variant.Get("n"), Spell(pairs)),
        blocks, WorkBytes(gemm, rows, columns),
        kPackedRowsBytes + (words + copies * rows) * columns * word);
    if (pairs) recipe.guarantee = GuaranteeOfDots(task);
    return recipe;
  }

 private:
  static constexpr double kMostCost = 1.2;
  static constexpr int64_t kPackedRowsBytes = 128 << 10;  // Room for any tile's rows of A.
  static constexpr int64_t kMostSumsBytes = 1 << 20;
  static constexpr int64_t kMostBlockRows = 1024;

  struct Shape {
    int rows;
    int vectors;
    double cost = 0;
  };

  // The register tiles that fit, with the cheapest first: by the products that they make, used or
  // not, and by their loads.
  static std::vector<Shape> ShapesFor(const Task& task, const Gemm& gemm) {
    std::vector<Shape> shapes{{6, 2}, {4, 3}, {12, 1}};
    if (task.device.host.vector_registers >= 32)
      shapes = {{6, 4}, {8, 3}, {4, 6}, {12, 2}, {16, 1}};
    const int64_t lanes = task.device.host.vector_bytes / SumBytes(gemm);
    // B comes from the second cache, which is what AVX2's small tiles wait for.
    const double load_of_b = task.device.host.vector_bytes == 32 ? 3 : 1;
    for (Shape& shape : shapes) {
      const double loads = load_of_b / shape.rows + 1.0 / shape.vectors;
      shape.cost = static_cast<double>(RoundUp(gemm.m, shape.rows)) *
                   static_cast<double>(RoundUp(gemm.n, shape.vectors * lanes)) * (2 + loads);
    }
    std::ranges::stable_sort(shapes, {}, &Shape::cost);
    return shapes;
  }

  // The rows and columns of a block: the largest whole tiles that give each thread as many blocks.
  static std::pair<int64_t, int64_t> Blocks(const Gemm& gemm, int64_t tile_rows, int64_t width,
                                            int64_t most_columns, int64_t most_bytes, int threads) {
    const int64_t panels = CeilDiv(gemm.n, width);
    const int64_t most_panels = std::clamp<int64_t>(most_columns / width, 1, panels);
    const int64_t most_rows =
        std::min(kMostBlockRows, most_bytes / (most_panels * width * SumBytes(gemm)));
    int64_t down = CeilDiv(gemm.m, most_rows);
    int64_t across = CeilDiv(panels, most_panels);
    const auto is_balanced = [&] {
      const int64_t blocks = gemm.batch * down * across;
      return blocks % threads == 0 || blocks >= 8 * threads;
    };
    // Each block packs both operands afresh, so the longer side is cut.
    while (!is_balanced()) {
      const bool may_cut_rows = down < CeilDiv(gemm.m, tile_rows);
      if (across < panels && (!may_cut_rows || 2 * gemm.n / across >= gemm.m / down)) {
        ++across;
      } else if (may_cut_rows) {
        ++down;
      } else {
        break;
      }
    }
    return {RoundUp(CeilDiv(gemm.m, down), tile_rows), CeilDiv(panels, across) * width};
  }
};

// The transpose of the product is the product of the transposes, in the other order.
Gemm Transposed(Gemm gemm) {
  std::swap(gemm.m, gemm.n);
  std::swap(gemm.a, gemm.b);
  for (Access* matrix : {&gemm.a, &gemm.b, &gemm.output})
    std::swap(matrix->strides[1], matrix->strides[2]);
  return gemm;
}

class SkinnyKernels final : public Family {
 public:
  SkinnyKernels() : Family("skinny", SourcesOf({"kernels/gemm/cpu/skinny.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (task.call.is_bit_stable()) return {};
    const Gemm& gemm = task.form<Gemm>();
    std::vector<Offer> offers;
    for (const bool is_transposed : {false, true}) {
      if (!(is_transposed ? FormOfA(gemm) : FormOfB(gemm)).contiguous ||
          (is_transposed && !gemm.then.is_flat()))
        continue;
      const int64_t m = is_transposed ? gemm.n : gemm.m;
      Knob rows{"m"};
      for (const int count : {1, 2, 4}) {
        const bool fits = count == std::min(kSkinnyRows, RoundedUp({m})[0]);
        rows.choices.push_back({count, m <= kSkinnyRows ? Prior::kFavourite : Prior::kGood,
                                m > 2 * kSkinnyRows ? "it would read B once for every few rows"
                                : fits              ? ""
                                                    : "another count of rows fits better"});
      }
      for (Offer& offer : Combinations(
               name(),
               {rows, {"t", {{is_transposed ? 1 : 0}}}, GemmGrainKnob(task), PrefetchKnob(task)}))
        offers.push_back(std::move(offer));
    }
    if (IsSkinny(task)) ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const bool is_transposed = variant.Get("t") != 0;
    const Gemm& given = task.form<Gemm>();
    const bool by_columns =
        is_transposed ? FormOfA(given).contiguous == 2 : FormOfB(given).contiguous == 1;
    const Gemm gemm = is_transposed ? Transposed(given) : given;
    const int64_t rows = variant.Get("m");
    const int64_t size = gemm.b.element_bytes();
    const int64_t depth = by_columns ? 4096 : 256;
    const int64_t shares = CeilDiv(variant.Get("g") == 0 ? 1 : task.device.processors, gemm.batch);
    // Dot products need only enough columns to pay for packing A. Rows of B are best read in long
    // runs.
    const int64_t columns =
        std::min<int64_t>(RoundUp(CeilDiv(gemm.n, shares), 16), by_columns ? 64 : 2048);
    const int64_t run_bytes = (by_columns ? std::min(depth, gemm.k) : columns) * size;
    const int64_t distance = variant.Get("p");

    HostBuilder kernel(task, *this, variant);
    const int64_t blocks = AddOperands(kernel, gemm, rows, columns);
    kernel.Index("depth", depth);
    kernel.Index("ahead", run_bytes > 4 * distance
                              ? distance
                              : kRunsAtOnce * gemm.b.strides[by_columns ? 2 : 1] * size);
    kernel.Index("out_pitch", given.n);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {"kernels/gemm/cpu/skinny.simd.h"},
        absl::Substitute("Skinny<$0, $1, $2, Then>::Run<$3>(a, begin, end, scratch)",
                         Spell(gemm.a.element), rows, Spell(is_transposed), Spell(by_columns)),
        blocks, WorkBytes(gemm, size, columns), rows * (depth + 3 * columns) * SumBytes(gemm));
    return recipe;
  }

 private:
  static constexpr int64_t kRunsAtOnce = 4;  // As skinny.simd.h has it.
};

}  // namespace

const Family& CpuTilesFamily() {
  static const TilesKernels family;
  return family;
}

const Family& CpuSkinnyFamily() {
  static const SkinnyKernels family;
  return family;
}

}  // namespace skud
