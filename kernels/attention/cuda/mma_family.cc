#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/attention/attention.h"
#include "kernels/common/cuda/tensor_core.h"
#include "kernels/common/preparation.h"

namespace skud {
namespace {

constexpr int64_t kMostFeatures = 256;
constexpr int64_t kMostKeys = 1 << 30;
constexpr int64_t kTileRows = 8;
constexpr int kFixedChunk = 256;
constexpr int kJoiningThreads = 64;

int64_t RoomForFeatures(int64_t features) {
  return std::max<int64_t>(RoundedUp({features})[0], 32);
}

int64_t PartFloatsOf(const Attention& a) { return RoundUp(a.width, 4) + 4; }

SharedMemory SharedOf(const Attention& a, const Variant& variant) {
  return {.stage_bytes =
              int64_t{2} * variant.Get("k") * (RoomForFeatures(a.depth) + RoomForFeatures(a.width)),
          .more_bytes = 2 * kTileRows * RoomForFeatures(a.depth)};
}

bool SkipsPadding(const Task& task) {
  return task.call.is_batch_invariant() && task.form<Attention>().mask;
}

// Rows are the heads of a group, and then the next query's. To skip their padding, those of a tile
// must share their mask.
int64_t TileRowsOf(const Task& task) {
  const Attention& a = task.form<Attention>();
  if (!a.mask || !SkipsPadding(task)) return kTileRows;
  int64_t rows = a.mask->strides[1] == 0 ? kTileRows : 1;
  while (a.group() % rows != 0) --rows;
  return rows;
}

bool AreRowsAligned(const Attention& a) {
  const auto is_aligned = [](const Access& access, const Dims& shape) {
    for (int d = 0; d < 3; ++d) {
      if (shape[d] > 1 && access.strides[d] % 8 != 0) return false;
    }
    return access.strides[3] == 1 && shape[3] % 8 == 0 && access.origin % 8 == 0;
  };
  return is_aligned(a.q, {a.batch, a.heads, a.queries, a.depth}) &&
         is_aligned(a.k, {a.batch, a.key_heads, a.keys, a.depth}) &&
         is_aligned(a.v, {a.batch, a.key_heads, a.keys, a.width});
}

// It knows only the key: its key heads in all, its group, its queries and its keys.
class AttentionGuesser {
 public:
  explicit AttentionGuesser(const Task& task)
      : task_(task), a_(task.form<Attention>()), key_(task.key.extents) {}

  bool IsLegal(const Variant& variant) const {
    return SharedOf(a_, variant).BytesFor(variant) <= kMostSharedBytes &&
           RoomForFeatures(a_.width) <= 64 * int64_t{variant.Get("w")} &&
           (variant.Get("c") == kFixedChunk || !task_.call.is_bit_stable());
  }

  bool CouldWin(const Variant& variant) const {
    const bool shares = variant.Get("s") != 0;
    if (shares && (!HasRoom(variant) || variant.Get("c") >= key_[3] ||
                   Tiles() >= 4 * int64_t{task_.device.processors}))
      return false;
    return (shares || variant.Get("c") == kFixedChunk) &&
           KeepsMemoryBusy(task_, variant, SharedOf(a_, variant),
                           Tiles() * (shares ? ChunksOf(variant) : 1));
  }

  // With the longest chunks that give each SM so many blocks.
  Variant Guess(int per_sm) const {
    Variant variant{"mma", {{"c", kFixedChunk}, {"k", 32}, {"s", 0}, {"w", 4}, {"d", 4}, {"b", 0}}};
    while (variant.Get("d") > 2 && !IsLegal(variant))
      variant = variant.With("d", variant.Get("d") - 1);
    int64_t blocks = Tiles();
    for (int chunk = 1024; chunk >= 128 && blocks < int64_t{per_sm} * task_.device.processors;
         chunk /= 2) {
      const Variant shared = variant.With("s", 1).With("c", chunk);
      if (chunk >= key_[3] || !IsLegal(shared) || !HasRoom(shared)) continue;
      variant = shared;
      blocks = Tiles() * ChunksOf(shared);
    }
    return variant;
  }

 private:
  int64_t Tiles() const { return key_[0] * CeilDiv(key_[1] * key_[2], kTileRows); }
  int64_t ChunksOf(const Variant& variant) const { return CeilDiv(key_[3], variant.Get("c")); }

  bool HasRoom(const Variant& variant) const {
    return CountOf({4, key_[0], key_[1], key_[2], ChunksOf(variant), PartFloatsOf(a_)}) <=
           static_cast<double>(task_.call.problem.contract.workspace_bytes);
  }

  const Task& task_;
  const Attention& a_;
  const Dims& key_;
};

class MmaAttentionKernels final : public Family {
 public:
  MmaAttentionKernels() : Family("mma", SourcesOf({"kernels/attention/cuda/few_queries.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Attention& a = task.form<Attention>();
    if (!HasTensorCores(task) || a.depth == 0 || std::max(a.depth, a.width) > kMostFeatures ||
        task.key.extents[3] > kMostKeys)
      return {};
    const AttentionGuesser guesser(task);
    const Variant best = guesser.Guess(3);
    TensorCoreSpace space{.values = {{"c", {128, 256, 512, 1024}},
                                     {"k", {32, 64}},
                                     {"s", {0, 1}},
                                     {"w", {2, 4}},
                                     {"d", {2, 3, 4, 6, 8}},
                                     {"b", {0, 1}}},
                          .seeds = {{best, Prior::kFavourite},
                                    {guesser.Guess(1)},
                                    {best.With("b", 1), Prior::kOutsider}},
                          .is_legal = std::bind_front(&AttentionGuesser::IsLegal, guesser),
                          .could_win = std::bind_front(&AttentionGuesser::CouldWin, guesser)};
    if (task.call.is_bit_stable())
      space.seeds.push_back(
          {.variant = guesser.Guess(0).With("d", 2), .prior = Prior::kOutsider, .plain = true});
    return std::move(space).For(task);
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Attention& a = task.form<Attention>();
    const bool shares = variant.Get("s") != 0;
    const int64_t chunks = shares ? std::max<int64_t>(CeilDiv(a.keys, variant.Get("c")), 1) : 1;
    const double floats = CountOf({a.batch, a.heads, a.queries, chunks, PartFloatsOf(a)});
    Recipe recipe;
    const Access parts = shares ? ReserveWorkspace(recipe, task, Element::kF32,
                                                   static_cast<int64_t>(std::min(floats, 0x1p58)))
                                : Access{.slot = a.output.slot, .element = Element::kF32};
    const auto declare = [&](KernelBuilder& kernel, const Dims& blocks) {
      DeclareAttention(kernel, a);
      kernel.Pointer("parts", parts);
      kernel.Divisors("blocks", blocks);
      kernel.Index("chunk", variant.Get("c"));
    };

    const Dims blocks{a.batch, a.key_heads, chunks,
                      CeilDiv(a.group() * a.queries, TileRowsOf(task))};
    KernelBuilder kernel(task, *this, variant);
    const std::string shared =
        DeclareCore(kernel, task, variant, SharedOf(a, variant), AreRowsAligned(a));
    declare(kernel, blocks);
    kernel.Index("tile_rows", TileRowsOf(task));
    kernel.Divisor("by_group", a.group());
    kernel.Alarm();
    kernel.AllowRegisters(std::max(a.depth, 4 * a.width / variant.Get("w")) > 128 ? 255 : 168);
    const std::string shape =
        absl::Substitute("AttentionShape<Core, $0, $1, $2, $3>", variant.Get("k"),
                         RoundUp(a.depth, 32), RoomForFeatures(a.depth), RoomForFeatures(a.width));
    kernel.AppendTo(recipe, Product(blocks), 32 * variant.Get("w"),
                    absl::Substitute("AttendFewQueries<$0, $1, $2, $3, $4>($5, $6)", shape,
                                     SpellMask(a), Spell(AreRowsAligned(a)), Spell(shares),
                                     Spell(SkipsPadding(task)), kernel.AsStruct(), shared));
    if (!shares) return recipe;

    const PrecisionGuarantee guarantee = recipe.guarantee;
    const Dims threads{a.batch, a.heads, a.queries, CeilDiv(a.width, 4)};
    KernelBuilder join(task, "join", sources(), variant.Get("pdl") != 0);
    declare(join, threads);
    const std::string arguments = join.AsStruct();
    join.Index("threads", Product(threads));
    join.Index("chunks", chunks);
    join.AppendTo(recipe, CeilDiv(Product(threads), kJoiningThreads), kJoiningThreads,
                  absl::Substitute("JoinKeyChunks<$0>($1, threads, chunks)",
                                   Spell(task.call.element), arguments));
    recipe.guarantee = guarantee;
    return recipe;
  }
};

}  // namespace

const Family& CudaMmaAttentionFamily() {
  static const MmaAttentionKernels family;
  return family;
}

}  // namespace skud
