#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "kernels/attention/attention.h"
#include "kernels/common/plain_family.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/op/test_inputs.h"

namespace skud {
namespace {

constexpr int64_t kPlainFeatures = 16;  // As plain.cuh has it.

PlainKernel DeclarePlainAttention(const Task& task, KernelParameters& kernel) {
  const Attention& attention = task.form<Attention>();
  DeclareAttention(kernel, attention);
  return {.function = absl::StrCat("AttendPlainly<", SpellMask(attention), ">"),
          .units = attention.batch * attention.heads * attention.queries *
                   ((attention.width - 1) / kPlainFeatures + 1),
          .checks_indices = attention.lengths.has_value()};
}

// Stretches that are hidden, that are seen, and that are some of each. A mask of any size must show
// enough keys for a check to find errors and for a race to have work.
std::string MaskPattern(const Operand& mask) {
  struct Stretch {
    int length;
    uint64_t hidden_in_four;
  };
  constexpr Stretch kStretches[] = {{19, 1}, {37, 4}, {211, 0}, {181, 1}, {199, 4}};
  const int bytes = Bits(mask.element) / 8;
  std::mt19937_64 random(3);
  std::string pattern;
  size_t stretch = 0;
  for (int64_t i = 0, done = 0; i < std::min(kPatternLength, mask.storage_bytes() / bytes);
       ++i, ++done) {
    if (done == kStretches[stretch].length) {
      stretch = (stretch + 1) % std::size(kStretches);
      done = 0;
    }
    const uint64_t hidden_in_four = kStretches[stretch].hidden_in_four;
    const bool is_hidden = random() % 4 < hidden_in_four;
    const double bias = hidden_in_four == 0 ? 0 : static_cast<double>(random() % 33) / 16 - 1;
    const Number value =
        mask.element == Element::kBool ? (is_hidden ? 0 : 1) : (is_hidden ? -INFINITY : bias);
    pattern.append(
        reinterpret_cast<const char*>(Encode(mask.element, value).value_or(ElementBits{}).data()),
        bytes);
  }
  return pattern;
}

// Most are long, so that most keys count.
std::string LengthsPattern(const Operand& lengths, int64_t keys, Values values) {
  const std::array<int64_t, 5> usual{keys - keys / 7, keys, keys / 2, 0, 1};
  const std::array<int64_t, 5> with_bad_ones{keys + 1, keys / 3, -1, keys, INT32_MIN};
  std::string pattern;
  for (int64_t i = 0; i < std::min<int64_t>(5, lengths.storage_bytes() / 4); ++i) {
    const auto length = static_cast<int32_t>(std::min<int64_t>(
        (values == Values::kSpecial ? with_bad_ones : usual)[FloorMod(i - lengths.offset, 5)],
        INT32_MAX));
    pattern.append(reinterpret_cast<const char*>(&length), sizeof(length));
  }
  return pattern;
}

class AttentionComputation final : public ComputationOf<Attention> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    static const PlainFamilies families("kernels/attention/plain.cuh", DeclarePlainAttention,
                                        {&CpuFewQueriesFamily(), &CpuManyQueriesFamily()}, {},
                                        {&CudaMmaAttentionFamily()});
    return families.On(device);
  }

  std::vector<Problem> SmallerProblems(const Call& call) const override {
    return SmallerThan(call.problem, /*one_dim_at_a_time=*/true);
  }

  // The last query of the last item of the batch. Under causal=start that would move its corner.
  std::optional<Problem> RowAlone(const Call& call) const override {
    Problem alone = call.problem;
    for (Operand& operand : alone.operands) operand = LastAlong(operand, 0);
    if (form.causal == Attention::Causal::kStart) return alone;
    alone.operands[0] = LastAlong(alone.operands[0], 2);
    if (form.mask) alone.operands[3] = LastAlong(alone.operands[3], 2);
    return alone;
  }

  std::string InputPattern(const Call& call, int slot, Values values) const override {
    if (form.lengths && slot == form.lengths->slot)
      return LengthsPattern(call.view(slot), form.keys, values);
    if (form.mask && slot == form.mask->slot) return MaskPattern(call.view(slot));
    // A NaN in a key that is only masked may or may not reach the output.
    const bool masks = form.mask || form.causal != Attention::Causal::kNone;
    if (slot > 0 && masks && values == Values::kSpecial) values = Values::kRandom;
    // Scores near 1 keep softmax soft. Large ones would pick one key, and hide nearly any error.
    const double scores = 5 * std::sqrt(static_cast<double>(form.depth)) * std::abs(form.scale);
    return RandomPattern(call, slot, values, /*is_computed=*/true,
                         slot == 0 ? std::clamp(1 / scores, 0x1p-12, 0x1p12) : 1);
  }
};

Lowered LowerAttention(const Call& call) {
  const Attention& a = AttentionOf(call);
  constexpr std::array kCausal{"", " start", " end"};
  const bool is_strided = std::ranges::any_of(std::array{&a.q, &a.k, &a.v}, [](const Access* one) {
    return std::abs(one->strides[3]) > 1;
  });
  const double products = CountOf({a.batch, a.heads, a.queries, a.keys, a.depth + a.width});
  const double outputs = CountOf({a.batch, a.heads, a.queries, a.width});
  Computation::Summary summary{
      .structure =
          absl::StrCat("attention d", a.depth, " e", a.width, kCausal[static_cast<int>(a.causal)],
                       a.mask ? " mask-" + Name(a.mask->element) : "", a.lengths ? " lengths" : "",
                       is_strided ? " strided" : ""),
      .key_extents = RoundedUp({a.batch * a.key_heads, a.group(), a.queries, a.keys}),
      .math = Element::kF32,
      .least_bytes = a.output.storage_bytes + DistinctBytes(a.q, call.view(0).shape) +
                     DistinctBytes(a.k, call.view(1).shape) +
                     DistinctBytes(a.v, call.view(2).shape),
      .work = products / 16 + outputs,
      .flops = 2 * products};
  return std::make_shared<AttentionComputation>(
      a, std::move(summary), Computation::Precautions{.shortens_long_sums = true});
}

}  // namespace

void DeclareAttention(KernelParameters& kernel, const Attention& a) {
  kernel.Pointer("out", a.output);
  kernel.Indices("out_strides", a.output.strides);
  for (const auto& [name, access] :
       {std::pair("q", a.q), {"k", a.k}, {"v", a.v}, {"mask", a.mask.value_or(a.q)}}) {
    kernel.Pointer(name, access);
    kernel.Indices(absl::StrCat(name, "_strides"), access.strides);
  }
  kernel.Pointer("lengths", a.lengths.value_or(Access{.element = Element::kI32}));
  kernel.Indices("sight", {a.lengths ? 1 : 0, a.lengths ? a.lengths->strides[0] : 0,
                           static_cast<int64_t>(a.causal)});
  kernel.Index("heads", a.heads);
  kernel.Index("group", a.group());
  kernel.Index("queries", a.queries);
  kernel.Index("keys", a.keys);
  kernel.Index("depth", a.depth);
  kernel.Index("width", a.width);
  kernel.Add("scale", Type::Scalar(Element::kF32), {{std::bit_cast<uint32_t>(a.scale)}});
}

std::string SpellMask(const Attention& attention) {
  return attention.mask ? Spell(attention.mask->element) : "void";
}

std::vector<Op> AttentionOps() {
  using Role = Signature::Role;
  static constexpr std::array kCausal{"none", "start", "end"};
  static constexpr std::array kOrders{"bhle", "blhe"};
  return {{"attention",
           Category::kAttention,
           2,
           {{{"q"},
             {"k"},
             {"v"},
             {"mask", Role::kOptionalOwnElement},
             {"lengths", Role::kOptionalOwnElement}},
            {attribute::Scalar("scale", ""), attribute::OneOf("causal", kCausal),
             attribute::OneOf("order", kOrders)}},
           kLayerFloats,
           "softmax(scale * q @ k.T + mask) @ v, for q [B,H,L,D], k [B,G,S,D] and v [B,G,S,E].",
           CheckAttention,
           AttentionReference,
           LowerAttention}};
}

}  // namespace skud
