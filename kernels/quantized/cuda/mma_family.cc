#include <algorithm>
#include <numeric>

#include "absl/strings/substitute.h"
#include "kernels/common/preparation.h"
#include "kernels/gemm/cuda/tile_product.h"
#include "kernels/quantized/quantized.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

constexpr int64_t kLongestRun = 128;
constexpr int64_t kLongestStep = 256;
constexpr int kPreparingThreads = 256;

// How forms.cuh lays a weight out.
struct StripForms {
  explicit StripForms(const Quantized& given)
      : product(given),
        k(product.groups * product.group),
        padded_k(RoundUp(k, kLongestStep)),
        strips(CeilDiv(product.n, 16)),
        run(product.groups == 1 ? kLongestRun : std::gcd(product.group, kLongestRun)) {}

  // The codes, the scales and any offsets.
  std::vector<std::pair<Access, PreparedForm>> All() const {
    const Dims& strides = product.codes.strides;
    const bool has_whole_bytes = product.bits == 8 || (strides[1] == 1 && strides[0] % 2 == 0 &&
                                                       k % 2 == 0 && product.first_code == 0);
    std::vector<std::pair<Access, PreparedForm>> all{
        {product.codes,
         {"codes in fragments", Element::kU32, strips * padded_k * product.bits / 2,
          has_whole_bytes}}};
    for (const std::optional<Access>& factors : {std::optional(product.scales), product.offsets}) {
      if (!factors) continue;
      all.push_back({*factors,
                     {absl::StrCat("factors in strips, of ", k), WordOf(factors->element_bytes()),
                      strips * padded_k / run * 16, /*can_be_undone=*/true}});
    }
    return all;
  }

  const Quantized& product;
  int64_t k;
  int64_t padded_k;
  int64_t strips;
  int64_t run;
};

TileProduct TileProductOf(const Task& task, const StripForms& forms) {
  const Quantized& product = forms.product;
  const bool is_aligned = product.rows.size() <= 2 && product.x.strides.back() == 1 &&
                          forms.k % 8 == 0 && product.x.origin % 8 == 0 &&
                          (product.rows.empty() || product.rows[1] % 8 == 0);
  TileProduct tiles{.m = product.m,
                    .n = product.n,
                    .k = forms.k,
                    .output = product.output,
                    .then = &product.then,
                    .is_x_aligned = is_aligned,
                    .least_step = kLongestRun,
                    .most_fragments = product.offsets && forms.run < kLongestRun ? 4 : 8,
                    .bytes_per_weight = 0};
  for (const auto& [operand, form] : forms.All()) {
    const int64_t bytes = form.count * Bits(form.element) / 8;
    tiles.bytes_per_weight +=
        static_cast<double>(bytes) / CountOf({16, forms.strips, forms.padded_k});
    if (!task.call.tensors[operand.slot].is_constant)
      tiles.workspace_bytes += RoundUp(bytes, kWorkspaceAlignment);
  }
  return tiles;
}

void AppendCodes(Recipe& recipe, KernelBuilder& kernel, const StripForms& forms, bool undoes) {
  const Quantized& product = forms.product;
  const int64_t per_piece = 8 * kVectorBytes / product.bits;
  const bool is_aligned = product.codes.strides[1] == 1 &&
                          product.codes.strides[0] % per_piece == 0 && forms.k % per_piece == 0 &&
                          product.first_code == 0 && product.codes.origin % kVectorBytes == 0;
  const int64_t pieces = forms.padded_k * product.bits / 256;
  kernel.Indices("code_strides",
                 {product.codes.strides[0], product.codes.strides[1], product.first_code});
  kernel.Index("flip", product.is_signed ? 128 : 0);
  kernel.Index("k", forms.k);
  kernel.Divisor("pieces", pieces);
  const int64_t units =
      undoes ? product.n * forms.k * product.bits / 8 : forms.strips * pieces * 32;
  kernel.AppendTo(
      recipe, CeilDiv(units, kPreparingThreads), kPreparingThreads,
      absl::Substitute("CodesForm<$0>::$1($2)", product.bits,
                       undoes ? "Undo" : absl::StrCat("Prepare<", Spell(is_aligned), ">"),
                       kernel.AsStruct()));
}

void AppendFactors(Recipe& recipe, KernelBuilder& kernel, const StripForms& forms,
                   const Access& factors, bool undoes) {
  kernel.Indices("strides", factors.strides);
  kernel.Index("undoes", undoes ? 1 : 0);
  kernel.Index("groups", forms.product.groups);
  kernel.Divisor("runs", forms.padded_k / forms.run);
  kernel.Divisor("group_runs", CeilDiv(forms.product.group, forms.run));
  kernel.AppendTo(recipe,
                  CeilDiv(forms.strips * forms.padded_k / forms.run * 16, kPreparingThreads),
                  kPreparingThreads, absl::StrCat("MoveFactors(", kernel.AsStruct(), ")"));
}

// Gives where the later steps find each form.
std::vector<Access> PrepareStrips(Recipe& recipe, const Task& task, const StripForms& forms) {
  static const SourceSet sources = SourcesOf({"kernels/quantized/cuda/forms.cuh"});
  std::vector<Access> prepared;
  for (const auto& [operand, form] : forms.All()) {
    const bool is_codes = prepared.empty();
    const auto append = [&](Recipe& into, Access from, const Access& to, bool undoes) {
      if (!is_codes) from.element = to.element;
      KernelBuilder kernel(task, "prepare", sources, /*dependent_launch=*/false);
      kernel.Pointer("operand", from);
      kernel.Pointer("form", to);
      kernel.Index("n", forms.product.n);
      is_codes ? AppendCodes(into, kernel, forms, undoes)
               : AppendFactors(into, kernel, forms, from, undoes);
    };
    prepared.push_back(PrepareOperand(recipe, task, operand, form, append));
    if (!is_codes) prepared.back().element = operand.element;
  }
  return prepared;
}

class MmaCodesKernels final : public Family {
 public:
  MmaCodesKernels() : Family("mma", SourcesOf({"kernels/quantized/cuda/coded_weights.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const StripForms forms(task.form<Quantized>());
    if (forms.k == 0 || forms.run < 16) return {};
    const Dims& key = task.key.extents;
    return TileProductOf(task, forms)
        .SpaceOf(task, *this, {1, key[0], key[1], key[2]}, Prior::kFavourite);
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Quantized& product = task.form<Quantized>();
    const StripForms forms(product);
    Recipe recipe;
    const std::vector<Access> prepared = PrepareStrips(recipe, task, forms);
    TileProductOf(task, forms).AppendTo(recipe, task, *this, variant, [&](KernelBuilder& kernel) {
      const bool has_flat_rows = product.rows.size() <= 2;
      Dims rows = product.rows;
      rows.resize(has_flat_rows ? 2 : 2 * kMaxRank);
      kernel.Pointer("x", product.x);
      kernel.Indices("rows", rows);
      kernel.Index("x_step", product.x.strides.back());
      kernel.Pointer("codes", prepared[0]);
      kernel.Pointer("scales", prepared[1]);
      kernel.Pointer("offsets", prepared.back());
      kernel.Index("padded_k", forms.padded_k);
      kernel.Index("zero", product.zero);
      return absl::Substitute("CodedWeights<$0, $1, $2, $3, $4>", product.bits, forms.run,
                              Spell(product.scales.element),
                              product.offsets ? Spell(product.offsets->element) : "void",
                              Spell(has_flat_rows));
    });
    return recipe;
  }
};

}  // namespace

const Family& CudaMmaCodesFamily() {
  static const MmaCodesKernels family;
  return family;
}

}  // namespace skud
