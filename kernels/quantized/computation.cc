#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/chain/source.h"
#include "kernels/common/plain_family.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/shapes.h"
#include "kernels/quantized/quantized.h"

namespace skud {
namespace {

PlainKernel DeclarePlainQuantized(const Task& task, KernelParameters& kernel) {
  const Quantized& product = task.form<Quantized>();
  DeclareQuantized(kernel, product);
  // On the CPU it judges the vector kernels, so it rounds as they do.
  const bool rounds = product.rounds_x && !task.device.is_gpu();
  PlainKernel plain{absl::Substitute("MultiplyPlainly<$0, $1, $2, Then>", product.bits,
                                     Spell(product.offsets.has_value()), Spell(rounds)),
                    product.m * product.n, ThenSource(product.then, task.device.is_gpu())};
  if (rounds) plain.math_precision = MathPrecision::kInt8;
  return plain;
}

class QuantizedComputation final : public ProductOf<Quantized> {
 public:
  using ProductOf::ProductOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    static const PlainFamilies families("kernels/quantized/plain.cuh", DeclarePlainQuantized,
                                        {&CpuCodesFamily()}, {}, {&CudaMmaCodesFamily()});
    return families.On(device);
  }

  // On a GPU, each operand that is no constant needs room in the workspace for its form.
  absl::StatusOr<std::string> FitOn(const Task& task) const override {
    std::string constants;
    for (int slot = 2; task.device.is_gpu() && slot < task.call.own_operands; ++slot) {
      if (task.call.tensors[slot].is_constant) absl::StrAppend(&constants, " const", slot);
    }
    return constants;
  }

  // K shrinks by whole groups, once it is the longest extent.
  std::vector<Problem> SmallerProblems(const Call& call) const override {
    std::vector<Problem> proposals = SmallerThan(call.problem, /*one_dim_at_a_time=*/true);
    if (form.groups <= 3) return proposals;
    Problem shorter = call.problem;
    for (int slot = 0; slot < call.own_operands; ++slot) {
      Dims shape = call.view(slot).shape;
      shape.back() = (form.groups / 2 + 1) * (slot < 2 ? form.group : 1);
      shorter.operands[slot] = WithShape(call.view(slot), shape);
    }
    const bool is_longest = form.groups * form.group > 4 * std::max(form.m, form.n);
    proposals.insert(is_longest ? proposals.begin() : proposals.end(), shorter);
    return proposals;
  }

  std::optional<Problem> RowAlone(const Call& call) const override {
    std::optional<Problem> alone = LastRowOf(call.problem, 0, /*kept=*/0);
    for (int slot = 1; alone && slot < call.own_operands; ++slot)
      alone->operands[slot] = call.view(slot);
    return alone;
  }

  // Level values have the largest code, by which 16-bit sums would saturate.
  std::string InputPattern(const Call& call, int slot, Values values) const override {
    if (slot == 1 && values == Values::kLevel) return form.is_signed ? "\x7F" : "\xFF";
    if (slot < 2 || slot >= call.own_operands)
      return RandomPattern(call, slot, values, /*is_computed=*/true);
    const double terms = std::min(static_cast<double>(call.terms), 1e5);
    const double weight =
        1 / (7 * (values == Values::kLevel ? 16 * std::min(terms, 64.0) : std::sqrt(terms)));
    return RandomPattern(call, slot, values == Values::kSpecial ? Values::kRandom : values,
                         /*is_computed=*/true, slot == 2 ? weight * 3 / (1 << form.bits) : weight);
  }
};

Lowered LowerQuantized(const Call& call) {
  Quantized product = QuantizedOf(call);
  product.then = ThenOf(call);
  const int64_t k = product.groups * product.group;
  const double products = CountOf({product.m, product.n, k});
  Computation::Summary summary{
      .structure = absl::StrCat("quantized b", product.block()),
      .key_extents = {RoundedUp({product.m})[0], product.n, k, product.groups},
      .math = Element::kF32,
      .least_bytes = product.output.storage_bytes + DistinctBytes(product.x, call.view(0).shape) +
                     call.view(1).elements() * product.bits / 8,
      .work =
          products / 16 + CountOf({product.m + product.n, k}) / 8 + CountOf({product.m, product.n}),
      .flops = 2 * products,
      .heeds_i8 = true};
  for (int slot = 2; slot < call.own_operands; ++slot) {
    absl::StrAppend(&summary.structure, " ", Name(call.view(slot).element));
    summary.least_bytes += DistinctBytes(ElementAccess(call, slot), call.view(slot).shape);
  }
  absl::StrAppend(&summary.structure, call.tensors[1].is_constant ? " const" : "",
                  k == 0 ? " k0" : "", product.then.structure());
  return std::make_shared<QuantizedComputation>(
      std::move(product), std::move(summary), Computation::Precautions{.tries_level_values = true});
}

}  // namespace

void DeclareQuantized(KernelParameters& kernel, const Quantized& product) {
  Dims rows = product.rows;
  rows.resize(2 * kMaxRank);
  const Access& offsets = product.offsets ? *product.offsets : product.scales;
  kernel.Pointer("out", product.output);
  kernel.Pointer("x", product.x);
  kernel.Indices("rows", rows);
  kernel.Index("x_step", product.x.strides.back());
  kernel.Pointer("codes", product.codes);
  kernel.Indices("code_strides",
                 {product.codes.strides[0], product.codes.strides[1], product.first_code});
  kernel.Index("flip", product.is_signed ? 128 : 0);
  kernel.Index("zero", product.zero);
  kernel.Pointer("scales", product.scales);
  kernel.Indices("scale_strides", product.scales.strides);
  kernel.Pointer("offsets", offsets);
  kernel.Indices("offset_strides", offsets.strides);
  kernel.Index("m", product.m);
  kernel.Index("n", product.n);
  kernel.Index("groups", product.groups);
  kernel.Index("group", product.group);
  DeclareThenArguments(kernel, product.then);
}

std::vector<Op> QuantizedOps() {
  using Role = Signature::Role;
  return {{"quantized_linear",
           Category::kQuantization,
           25,
           {{{"x"},
             {"codes", Role::kOwnElement},
             {"scales", Role::kOwnElement},
             {"offsets", Role::kOptionalOwnElement}},
            WithThen({attribute::Integer("zero", "0")})},
           kLayerFloats,
           "x @ W.T, for W[n,k] = scales[n,k/g] * (codes[n,k] - zero) + offsets[n,k/g].",
           CheckQuantized,
           QuantizedReference,
           LowerQuantized}};
}

}  // namespace skud
