#include "kernels/gemm/cuda/tile_product.h"

#include <algorithm>
#include <bit>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/preparation.h"

namespace skud {
namespace {

// Chunks are whole steps of any variant. Tensor cores cut each sum toward zero, which in a longer
// chunk would add up to more than the bound on a product's error.
constexpr int64_t kChunkUnit = 256;
constexpr int64_t kShortestChunk = 512;
constexpr int64_t kLongestChunk = 4096;
constexpr int kMostSplits = 16;

constexpr int kJoinThreads = 64;

// Where the order is fixed it follows from K alone. Otherwise a block's share is one chunk.
int64_t ChunkOf(const Task& task, int64_t k, int splits) {
  const int64_t share = CeilDiv(k, task.call.is_bit_stable() ? kMostSplits : splits);
  return std::clamp(RoundUp(share, kChunkUnit), kShortestChunk, kLongestChunk);
}

// How a variant takes a product of these extents: its batch, M, N and K.
struct Division {
  Division(const Task& task, const Dims& extents, const Variant& variant)
      : chunk(ChunkOf(task, extents[3], variant.Get("s"))),
        chunks(CeilDiv(extents[3], chunk)),
        block_chunks(CeilDiv(chunks, variant.Get("s"))),
        blocks{extents[0], CeilDiv(chunks, block_chunks), CeilDiv(extents[2], variant.Get("n")),
               CeilDiv(extents[1], variant.Get("m"))},
        parts(variant.Get("s") > 1
                  ? CountOf({chunks, extents[0], extents[1], RoundUp(extents[2], 4)})
                  : 0) {}

  int64_t chunk;
  int64_t chunks;
  int64_t block_chunks;
  Dims blocks;
  double parts;  // The floats that JoinChunks reads.
};

// The warps that share a tile's rows, so that each loads as few fragments as it can; or 0 if the
// tile cannot be shared out.
int RowWarpsOf(const Variant& variant) {
  const auto cost = [&](int row_warps) {
    const int rows = variant.Get("m") / row_warps;
    const int columns = variant.Get("n") * row_warps / variant.Get("w");
    return row_warps <= variant.Get("w") && rows >= 8 && columns >= 16 ? rows + columns : INT32_MAX;
  };
  const int best = std::ranges::min({1, 2, 4, 8}, {}, cost);
  return cost(best) < INT32_MAX ? best : 0;
}

int FragmentsOf(const Variant& variant) {
  return variant.Get("m") * variant.Get("n") / 128 / variant.Get("w");
}

SharedMemory SharedOf(double bytes_per_weight, const Variant& variant) {
  const int64_t m = variant.Get("m");
  const int64_t n = variant.Get("n");
  const int64_t k = variant.Get("k");
  return {.stage_bytes =
              2 * m * k + static_cast<int64_t>(bytes_per_weight * static_cast<double>(n * k)),
          .least_bytes = variant.Get("s") > 1 ? 0 : 4 * m * (n + 4)};
}

// It knows only the key, so all its tasks have the same variants.
class Guesser {
 public:
  Guesser(const TileProduct& product, const Task& task, const Family& family, Dims key)
      : product_(product), task_(task), family_(family), key_(std::move(key)) {}

  bool IsLegal(const Variant& variant) const {
    return RowWarpsOf(variant) > 0 && variant.Get("k") >= product_.least_step &&
           FragmentsOf(variant) <= product_.most_fragments &&
           Shared(variant).BytesFor(variant) <= kMostSharedBytes;
  }

  bool CouldWin(const Variant& variant) const {
    const Division division(task_, key_, variant);
    const int64_t tiles = Product(division.blocks) / division.blocks[1];
    const int64_t steps = division.block_chunks * division.chunk / variant.Get("k");
    const bool has_empty_rows = variant.Get("m") > std::max<int64_t>(key_[1], 8);
    const bool reads_weights_often =
        4 * int64_t{variant.Get("m")} < std::min<int64_t>(key_[1], 256);
    const bool splits_idly =
        variant.Get("s") > 1 && (tiles >= 2 * int64_t{task_.device.processors} ||
                                 2 * division.blocks[1] <= variant.Get("s"));
    return !has_empty_rows && !reads_weights_often && !splits_idly && HasRoom(variant) &&
           variant.Get("d") <= steps + 1 &&
           KeepsMemoryBusy(task_, variant, Shared(variant), Product(division.blocks));
  }

  // With as many stages as leave room for a second block, and blocks enough for `per_sm`.
  Variant Guess(int m, int n, double per_sm) const {
    m = static_cast<int>(std::clamp<int64_t>(key_[1], 8, m));
    const int warps = std::clamp(m * n / 64 / product_.most_fragments, std::min(4, m * n / 128), 8);
    Variant variant{family_.name(),
                    {{"m", m},
                     {"n", n},
                     {"k", m <= 16 ? 2 * product_.least_step : product_.least_step},
                     {"s", 1},
                     {"w", warps},
                     {"d", 4},
                     {"b", 0}}};
    while (variant.Get("d") > 2 && !IsLegal(variant))
      variant = variant.With("d", variant.Get("d") - 1);
    for (int splits = 2; splits <= kMostSplits; splits *= 2) {
      const Division division(task_, key_, variant);
      const Variant more = variant.With("s", splits);
      if (CountOf(division.blocks) >= per_sm * task_.device.processors || !HasRoom(more) ||
          Division(task_, key_, more).blocks[1] == division.blocks[1])
        break;
      variant = more;
    }
    return variant;
  }

 private:
  SharedMemory Shared(const Variant& variant) const {
    return SharedOf(product_.bytes_per_weight, variant);
  }

  bool HasRoom(const Variant& variant) const {
    const int64_t room = task_.call.problem.contract.workspace_bytes - product_.workspace_bytes;
    return 4 * Division(task_, key_, variant).parts <= static_cast<double>(room);
  }

  TileProduct product_;
  const Task& task_;
  const Family& family_;
  Dims key_;
};

}  // namespace

VariantSpace TileProduct::SpaceOf(const Task& task, const Family& family, const Dims& key,
                                  Prior prior) const {
  if (!HasTensorCores(task) || k == 0 || key[3] > kMostTerms ||
      workspace_bytes > task.call.problem.contract.workspace_bytes)
    return {};
  const Guesser guesser(*this, task, family, key);
  const int most_rows = 8 * most_fragments;
  // With many rows the sums of chunks are dear, and the arithmetic hides the memory's latency.
  const bool has_many_rows = key[1] > 64;
  const int columns =
      has_many_rows && key[1] * key[2] >= int64_t{128} * most_rows * task.device.processors ? 128
                                                                                            : 64;
  const double per_sm = has_many_rows ? 0.7 : 1.25;
  // Widening 4 bits leaves few instructions to spare, so a warp should use x for more columns.
  const bool needs_wide_tiles = bytes_per_weight < 1 && key[1] > 8;
  const Variant best = guesser.Guess(most_rows, needs_wide_tiles ? 128 : columns, per_sm);
  const Variant plain{
      family.name(),
      {{"m", 16}, {"n", 64}, {"k", least_step}, {"s", 1}, {"w", 4}, {"d", 2}, {"b", 0}}};
  TensorCoreSpace space{.values = {{"m", {8, 16, 32, 64, 128}},
                                   {"n", {32, 64, 128}},
                                   {"k", {64, 128, 256}},
                                   {"s", {1, 2, 4, 8, kMostSplits}},
                                   {"w", {2, 4, 8}},
                                   {"d", {2, 3, 4, 6, 8}},
                                   {"b", {0, 1}}},
                        .seeds = {{best, prior},
                                  {guesser.Guess(64, columns / 2, 0),
                                   needs_wide_tiles ? Prior::kOutsider : Prior::kGood},
                                  {best.With("b", 1), Prior::kOutsider}},
                        .is_legal = std::bind_front(&Guesser::IsLegal, guesser),
                        .could_win = std::bind_front(&Guesser::CouldWin, guesser)};
  if (task.call.is_bit_stable())
    space.seeds.push_back({.variant = plain, .prior = Prior::kOutsider, .plain = true});
  return std::move(space).For(task);
}

void TileProduct::AppendTo(Recipe& recipe, const Task& task, const Family& family,
                           const Variant& variant, const DeclareWeights& declare) const {
  const Division division(task, {batch, m, n, k}, variant);
  const bool shares = variant.Get("s") > 1;
  const Access parts =
      shares ? ReserveWorkspace(recipe, task, Element::kF32,
                                static_cast<int64_t>(std::min(division.parts, 0x1p58)))
             : Access{.slot = output.slot, .element = Element::kF32};
  // Gives the types of the Weights and the Then.
  const auto declare_all = [&](KernelBuilder& kernel, const Dims& blocks) {
    kernel.Define(ThenSource(*then, /*is_for_gpu=*/true));
    DeclareThenArguments(kernel, *then);
    kernel.Pointer("out", output);
    kernel.Pointer("parts", parts);
    kernel.Divisors("blocks", blocks);
    kernel.Index("m", m);
    kernel.Index("n", n);
    kernel.Index("k", k);
    kernel.Index("chunk_steps", division.chunk / variant.Get("k"));
    kernel.Index("block_chunks", division.block_chunks);
    kernel.Index("block_steps", division.block_chunks * division.chunk / variant.Get("k"));
    const std::string weights = declare(kernel);
    return absl::StrCat(weights, ", Then");
  };

  KernelBuilder kernel(task, family, variant);
  const std::string shared = DeclareCore(kernel, task, variant, SharedOf(bytes_per_weight, variant),
                                         is_x_aligned && are_weights_aligned);
  kernel.Define(absl::Substitute("using Shape = TileShape<Core, $0, $1, $2, $3>;\n",
                                 variant.Get("m"), variant.Get("n"), variant.Get("k"),
                                 RowWarpsOf(variant)));
  const std::string types = declare_all(kernel, division.blocks);
  kernel.AllowRegisters(255);  // Shared memory limits an SM's blocks first.
  kernel.AppendTo(recipe, Product(division.blocks), 32 * variant.Get("w"),
                  absl::Substitute("MultiplyTiles<Shape, $0, $1, $2>($3, $4)", types, Spell(shares),
                                   Spell(is_x_aligned), kernel.AsStruct(), shared));
  if (!shares) return;

  // It has no tile, so all variants share it.
  const PrecisionGuarantee guarantee = recipe.guarantee;
  const Dims blocks{1, 1, batch * m, CeilDiv(n, 4 * int64_t{kJoinThreads})};
  KernelBuilder join(task, "join", family.sources(), variant.Get("pdl") != 0);
  const std::string call =
      absl::Substitute("JoinChunks<$0, $1>", declare_all(join, blocks), kJoinThreads);
  const std::string arguments = join.AsStruct();
  join.AppendTo(
      recipe, Product(blocks), kJoinThreads,
      absl::Substitute("$0($1, $2)", call, arguments,
                       join.Add("chunks", Type::Scalar(Element::kI32), {{division.chunks}})));
  recipe.guarantee = guarantee;
}

}  // namespace skud
