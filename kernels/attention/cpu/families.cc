#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/attention/attention.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"

namespace skud {
namespace {

constexpr char kManySource[] = "kernels/attention/cpu/many_queries.simd.h";
constexpr char kFewSource[] = "kernels/attention/cpu/few_queries.simd.h";

// As few_queries.simd.h has it.
constexpr int64_t kMostFewRows = 32;

// In a block. Kernels that have this many give the same bits.
constexpr int kUsualKeys = 96;

// Their blocks must fit in the scratch memory.
bool HasVectorKernels(const Attention& attention) {
  return attention.depth > 0 && attention.depth <= 512 && attention.width <= 512;
}

// The most queries that share a key head, in any problem of its key.
int64_t MostRowsOf(const Attention& attention) {
  return Product(RoundedUp({attention.group(), attention.queries}));
}

bool HasFewQueries(const Attention& attention) {
  return attention.queries <= 4 && MostRowsOf(attention) <= kMostFewRows;
}

Knob AttentionGrain(const Task& task) {
  return GrainKnob(task,
                   task.least_bytes() + static_cast<int64_t>(std::min(16 * task.work(), 0x1p60)));
}

// 1 if blocks are counted from the first key that a query sees.
int64_t Aligns(const Task& task) {
  return task.call.is_batch_invariant() && task.form<Attention>().mask ? 1 : 0;
}

// Of a key and a value together, as they are copied.
int64_t PaddedFeatures(const Attention& attention) {
  return RoundUp(attention.depth, 16) + RoundUp(attention.width, 16);
}

class ManyQueriesKernels final : public Family {
 public:
  ManyQueriesKernels() : Family("many", SourcesOf({kManySource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Attention& attention = task.form<Attention>();
    const bool is_stable = task.call.is_bit_stable();
    if (!HasVectorKernels(attention)) return {};
    const int64_t queries = RoundedUp({attention.queries})[0];
    Knob vectors{"n", {{task.device.host.vector_bytes == 32 ? 2 : 4}}};
    if (task.device.host.vector_bytes == 64) {
      vectors.choices = {{static_cast<int>(std::clamp<int64_t>(queries / 16, 1, 4))}};
      if (queries > 32) vectors.choices.push_back({2, Prior::kGood});
    }
    Knob keys{"k", {{kUsualKeys}}};
    if (!is_stable)
      keys.choices.push_back(
          {48, Prior::kGood, attention.keys > 32 ? "" : "there are too few keys to differ"});
    const Knob unit{
        "q",
        {{128},
         {64, Prior::kGood, queries > 64 ? "" : "there are too few queries to differ"},
         {256, Prior::kGood, queries > 128 ? "" : "there are too few queries to differ"}}};
    std::vector<Offer> offers = Combinations(name(), {vectors, keys, unit, AttentionGrain(task)});
    if (HasFewQueries(attention)) {
      Demote(offers, Prior::kGood, "its vectors would be mostly empty");
    } else {
      ChoosePlain(offers);
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Attention& attention = task.form<Attention>();
    const HostTarget& host = task.device.host;
    const int64_t strip = variant.Get("n") * host.vector_bytes / 4;
    const int64_t strips = CeilDiv(attention.queries, strip);
    const int64_t heads = attention.batch * attention.heads;
    const int64_t sharing = CeilDiv(variant.Get("g") == 0 ? 1 : 2 * task.device.processors, heads);
    const int64_t parts =
        std::max(CeilDiv(attention.queries, variant.Get("q")), std::min(sharing, strips));
    const int64_t unit_queries = CeilDiv(strips, parts) * strip;
    const int64_t keys = variant.Get("k");
    const int64_t features = PaddedFeatures(attention);
    const int rows = host.vector_registers >= 32 ? (variant.Get("n") < 4 ? 8 : 6)
                                                 : (host.vector_bytes == 32 ? 6 : 2);

    HostBuilder kernel(task, *this, variant);
    DeclareAttention(kernel, attention);
    kernel.Index("aligns", Aligns(task));
    kernel.Index("unit_queries", unit_queries);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {kManySource},
        absl::Substitute("ManyQueries<$0, $1, $2, $3, $4, $5, $6>::Run(a, begin, end, scratch)",
                         Spell(task.call.element), SpellMask(attention), attention.depth,
                         attention.width, rows, variant.Get("n"), keys),
        heads * CeilDiv(attention.queries, unit_queries),
        static_cast<int64_t>(
            std::min(CountOf({unit_queries, attention.keys + 8, features}), 0x1p60)),
        4 * (keys * (features + 3 * strip + 2) + (strip + 2) * features +
             unit_queries * (features + 2) + 64));
    return recipe;
  }
};

class FewQueriesKernels final : public Family {
 public:
  FewQueriesKernels() : Family("few", SourcesOf({kFewSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    constexpr int64_t kMostPartialBytes = 32 << 20;
    const Attention& attention = task.form<Attention>();
    if (!HasVectorKernels(attention) || MostRowsOf(attention) > kMostFewRows) return {};
    const int64_t heads = RoundedUp({attention.batch * attention.key_heads})[0];
    const int64_t blocks = CeilDiv(RoundedUp({attention.keys})[0], kUsualKeys) + 1;
    const int64_t room = std::min(task.call.problem.contract.workspace_bytes, kMostPartialBytes);
    Knob split{"s", {{0}}};
    if (attention.keys > 128 && CountOf({heads, blocks, MostRowsOf(attention),
                                         RowBytes(attention)}) <= static_cast<double>(room)) {
      const bool has_enough = task.device.processors == 1 || heads >= 8 * task.device.processors;
      split.choices = {{1, has_enough ? Prior::kGood : Prior::kFavourite,
                        has_enough ? "the threads have enough heads" : ""},
                       {0, has_enough ? Prior::kFavourite : Prior::kGood}};
    }
    std::vector<Offer> offers = Combinations(name(), {split, AttentionGrain(task)});
    if (HasFewQueries(attention)) {
      ChoosePlain(offers);
    } else {
      Demote(offers, Prior::kGood);
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Attention& attention = task.form<Attention>();
    const bool splits = variant.Get("s") != 0;
    const int64_t blocks = CeilDiv(attention.keys, kUsualKeys) + Aligns(task);
    const int64_t heads = attention.batch * attention.key_heads;
    const int64_t rows = attention.group() * attention.queries;
    const int64_t features = PaddedFeatures(attention);
    const int64_t partial_bytes = blocks * rows * RowBytes(attention);  // Of a head.

    HostBuilder kernel(task, *this, variant);
    DeclareAttention(kernel, attention);
    kernel.Pointer("partials", {.slot = splits ? task.workspace_slot() : 0});
    kernel.Index("aligns", Aligns(task));
    kernel.Index("splits", splits ? 1 : 0);
    kernel.Index("blocks", blocks);
    Recipe recipe{.workspace_bytes = splits ? heads * partial_bytes : 0};
    for (const bool merges : {false, true}) {
      if (merges && !splits) break;
      HostBuilder step = kernel;
      step.Index("merges", merges ? 1 : 0);
      step.AppendTo(
          recipe, {kFewSource},
          absl::Substitute("FewQueries<$0, $1, $2, $3, $4>::Run(a, begin, end, scratch)",
                           Spell(task.call.element), SpellMask(attention), attention.depth,
                           attention.width, kUsualKeys),
          splits && !merges ? heads * blocks : heads,
          merges
              ? partial_bytes
              : static_cast<int64_t>(std::min(
                    CountOf({splits ? kUsualKeys : attention.keys, features, 4 + rows}), 0x1p60)),
          4 * (kUsualKeys + 2 * kMostFewRows) * (features + 64) +
              2 * kMostFewRows * RowBytes(attention));
    }
    return recipe;
  }

 private:
  static int64_t RowBytes(const Attention& attention) {
    return 4 * RoundUp(attention.width, 32) + 64;
  }
};

}  // namespace

const Family& CpuManyQueriesFamily() {
  static const ManyQueriesKernels family;
  return family;
}

const Family& CpuFewQueriesFamily() {
  static const FewQueriesKernels family;
  return family;
}

}  // namespace skud
