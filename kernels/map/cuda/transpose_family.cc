#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

// Without an opt-in, a block has 48 KiB of shared memory.
constexpr int kMaxTileBytes = 40 << 10;

// A tile of `rows` runs of the input, each of `columns` elements.
struct Tile {
  int rows;
  int columns;
  int lanes;
  int threads;
};

// Sides in vectors, which is 16 bytes each, and threads. The earlier are the better guesses: a side
// of 8 is one 128-byte line.
constexpr std::array<std::array<int, 3>, 10> kShapes{{{16, 8, 256},
                                                      {16, 16, 256},
                                                      {8, 8, 256},
                                                      {8, 16, 256},
                                                      {8, 8, 128},
                                                      {16, 16, 512},
                                                      {32, 32, 256},
                                                      {8, 4, 128},
                                                      {2, 16, 128},
                                                      {16, 2, 128}}};

int SharedVectors(const Tile& tile, bool output_aligned) {
  return (tile.rows + (output_aligned ? 0 : tile.lanes)) * tile.columns / tile.lanes;
}

// The share of the tiles' area that the problem fills.
double Coverage(const Tile& tile, int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(RoundUp(a, tile.columns)) *
         static_cast<double>(b) / static_cast<double>(RoundUp(b, tile.rows));
}

class TransposeKernels final : public Family {
 public:
  TransposeKernels() : Family("transpose", SourcesOf({"kernels/map/cuda/transpose.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (task.form<Maps>().structures.size() != 1) return {};
    const Structure& structure = task.form<Maps>().structures[0];
    if (!structure.transposition) return {};
    const Map& map = task.form<Maps>().maps[0];
    const int lanes = structure.lanes;
    const int element_bytes = kVectorBytes / lanes;

    std::vector<Tile> tiles;
    for (const auto& [rows, columns, threads] : kShapes) {
      const Tile tile{rows * lanes, columns * lanes, lanes, threads};
      const int vectors = SharedVectors(tile, /*output_aligned=*/false);
      if (vectors * kVectorBytes <= kMaxTileBytes && vectors >= threads) tiles.push_back(tile);
    }
    if (lanes > 1)
      tiles.push_back({element_bytes < 4 ? 64 : 32, element_bytes < 4 ? 64 : 32, 1, 256});

    std::vector<Offer> offers;
    Offer* favourite = nullptr;
    double best = 0;
    offers.reserve(tiles.size());
    for (const Tile& tile : tiles) {
      const double coverage =
          Coverage(tile, map.extents[structure.transposition->across], map.extents.back());
      const int64_t blocks = Product(TileCounts(task, tile));
      Offer& offer = offers.emplace_back();
      offer.variant = {name(),
                       {{"r", tile.rows},
                        {"c", tile.columns},
                        {"v", tile.lanes * element_bytes},
                        {"t", tile.threads}}};
      if (coverage < 0.25) offer.pruned = "its tiles would be mostly empty";
      // A later shape is the favourite only if it wastes clearly less, or fills more of the chip.
      const double merit =
          coverage * std::min(1.0, static_cast<double>(blocks) / (2.0 * task.device.processors));
      if (offer.pruned.empty() && tile.lanes == lanes && merit > 1.15 * best) {
        favourite = &offer;
        best = merit;
      }
    }
    if (favourite != nullptr) favourite->prior = Prior::kFavourite;
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Map& map = task.form<Maps>().maps[0];
    const Transposition form = FormOf(task);
    const Tile tile{variant.Get("r"), variant.Get("c"),
                    static_cast<int>(variant.Get("v") / map.output.element_bytes()),
                    variant.Get("t")};
    const bool input_aligned = form.input_aligned || tile.lanes == 1;
    const bool output_aligned = form.output_aligned || tile.lanes == 1;
    const Dims counts = TileCounts(task, tile);

    KernelBuilder kernel(task, *this, variant);
    const std::vector<std::string> fields{
        kernel.Pointer("out", map.output),
        kernel.Span("in", map.inputs[0]),
        kernel.Indices("out_strides", AcrossSecondLast(map.output.strides, form)),
        kernel.Indices("in_strides", AcrossSecondLast(map.inputs[0].strides, form)),
        kernel.Divisors("tiles", counts),
        kernel.Index("a_extent", map.extents[form.across]),
        kernel.Index("b_extent", map.extents.back())};
    const Type vector = Type::Vector(Type::Scalar(map.output.element), tile.lanes);
    const std::string shared =
        kernel.Shared("tile", vector,
                      SharedVectors(tile, output_aligned) +
                          (tile.rows / tile.lanes + 1) * std::max(4 / variant.Get("v"), 1));
    const std::string constants =
        absl::Substitute("$0, $1, $2, $3, $4, $5", tile.lanes, tile.rows, tile.columns,
                         tile.threads, Spell(input_aligned), Spell(output_aligned));
    // Four for each vector in flight, and an unaligned run takes two vectors.
    const auto passes =
        static_cast<int>(CeilDiv(SharedVectors(tile, output_aligned), tile.threads));
    if (tile.lanes > 1) kernel.AllowRegisters(std::max(64, 24 + passes * (input_aligned ? 4 : 9)));
    Recipe recipe;
    kernel.AppendTo(recipe, Product(counts), tile.threads,
                    absl::Substitute("Transpose<$0>(TransposeArguments<$1, $2, $3>{$4}, $5)",
                                     constants, Spell(map.output.element), Spell(kernel.index()),
                                     map.rank(), absl::StrJoin(fields, ", "), shared));
    return recipe;
  }

 private:
  static Transposition FormOf(const Task& task) {
    return task.form<Maps>().structures[0].transposition.value_or(Transposition{});
  }

  static Dims AcrossSecondLast(Dims dims, const Transposition& form) {
    std::rotate(dims.begin() + form.across, dims.begin() + form.across + 1, dims.end() - 1);
    return dims;
  }

  static Dims TileCounts(const Task& task, const Tile& tile) {
    const Transposition form = FormOf(task);
    Dims counts = AcrossSecondLast(task.form<Maps>().maps[0].extents, form);
    int64_t& a = counts[counts.size() - 2];
    a = CeilDiv(a, tile.columns);
    counts.back() = CeilDiv(counts.back() + (form.output_aligned ? 0 : tile.lanes - 1), tile.rows);
    return counts;
  }
};

}  // namespace

const Family& CudaTransposeFamily() {
  static const TransposeKernels family;
  return family;
}

}  // namespace skud
