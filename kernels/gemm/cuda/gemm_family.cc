#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/source.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/common/cuda/tensor_core.h"
#include "kernels/gemm/families.h"
#include "kernels/gemm/gemm.h"

namespace skud {

namespace {

// As gemm.cuh has them.
constexpr int kSimtThreads = 256;
constexpr int kSimtDepth = 16;

std::string ArgumentsSource(KernelBuilder& kernel, const Gemm& gemm, const Dims& blocks) {
  kernel.Define(ThenSource(gemm.then, /*is_for_gpu=*/true));
  DeclareThenArguments(kernel, gemm.then);
  const std::vector<std::string> fields{kernel.Pointer("out", gemm.output),
                                        kernel.Pointer("a", gemm.a),
                                        kernel.Pointer("b", gemm.b),
                                        kernel.Indices("out_strides", gemm.output.strides),
                                        kernel.Indices("a_strides", gemm.a.strides),
                                        kernel.Indices("b_strides", gemm.b.strides),
                                        kernel.Divisors("blocks", blocks),
                                        kernel.Index("m", gemm.m),
                                        kernel.Index("n", gemm.n),
                                        kernel.Index("k", gemm.k),
                                        kernel.Index("first_column", gemm.first_column),
                                        "{then_data, then_numbers}"};
  return absl::Substitute("GemmArguments<$0, $1, Then>{$2}", Spell(gemm.a.element),
                          Spell(kernel.index()), absl::StrJoin(fields, ", "));
}

Dims TilesOf(const Gemm& gemm, int side) {
  return {gemm.batch, CeilDiv(gemm.m, side), CeilDiv(gemm.n, side)};
}

void AppendTiles(Recipe& recipe, const Task& task, const Gemm& gemm, const Variant& variant) {
  const int side = variant.Get("t");
  KernelBuilder kernel(task, CudaSimtFamily(), variant);
  const std::string arguments = ArgumentsSource(kernel, gemm, TilesOf(gemm, side));
  const std::string shared = kernel.Shared("tiles", Type::Scalar(MathElement(gemm.a.element)),
                                           2 * kSimtDepth * (side + 1));
  kernel.AppendTo(
      recipe, Product(TilesOf(gemm, side)), kSimtThreads,
      absl::Substitute("SimtGemm<$0, $1, $2>($3, $4)", side, Spell(FormOfA(gemm).contiguous == 2),
                       Spell(FormOfB(gemm).contiguous == 1), arguments, shared));
}

class SimtKernels final : public Family {
 public:
  SimtKernels() : Family("simt", SourcesOf({"kernels/gemm/cuda/gemm.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Gemm& gemm = task.form<Gemm>();
    const bool is_large =
        static_cast<double>(gemm.batch * gemm.m * gemm.n) * static_cast<double>(gemm.k) > 1e8;
    const bool has_mma = !CudaMmaGemmFamily().SpaceOf(task).seeds.empty();
    const bool is_outclassed =
        is_large && Bits(gemm.a.element) == 16 && (has_mma || CublasMayServe(task));
    std::vector<Offer> offers;
    for (const int side : {128, 64, 16}) {
      if (side == 128 && gemm.a.element == Element::kF64)
        continue;  // Its sums would not fit in registers.
      Offer& offer =
          offers.emplace_back(Offer{.variant = {name(), {{"t", side}}}, .plain = side == 64});
      // Its order is not that of mma.
      offer.listed = !has_mma || !task.call.is_bit_stable();
      if (side > 16 && Product(TilesOf(gemm, side)) < task.device.processors)
        offer.pruned = "it leaves SMs idle";
      if (is_outclassed) offer.pruned = "tensor cores have many times its peak";
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    Recipe recipe;
    AppendTiles(recipe, task, task.form<Gemm>(), variant);
    return recipe;
  }
};

class SkinnyKernels final : public Family {
 public:
  SkinnyKernels() : Family("skinny", SourcesOf({"kernels/gemm/cuda/gemm.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    // It sums in an order of its own, so under bit_stable it would let tuning change the bits.
    if (task.call.is_bit_stable()) return {};
    const Gemm& gemm = task.form<Gemm>();
    const MatrixForm a = FormOfA(gemm);
    const MatrixForm b = FormOfB(gemm);
    if (a.contiguous != 2 || b.contiguous != 1 || !a.aligned || !b.aligned || gemm.k == 0)
      return {};

    static constexpr std::array<std::array<int, 3>, 6> kShapes{
        {{1, 1, 8}, {1, 2, 4}, {1, 1, 4}, {2, 2, 4}, {4, 2, 4}, {8, 4, 2}}};
    std::vector<Offer> offers;
    for (const auto& [rows, columns, depth] : kShapes) {
      Offer& offer = offers.emplace_back(
          Offer{.variant = {name(), {{"m", rows}, {"n", columns}, {"u", depth}}}});
      if (rows < gemm.m) offer.pruned = "it would read B more than once";
      if (rows >= 2 * gemm.m) offer.pruned = "most of its rows would be empty";
      if (rows > 4 && HasTensorCores(task))
        offer.pruned = "tensor cores take so many rows at no cost";
      if (gemm.m <= 4) offer.prior = Prior::kFavourite;
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    constexpr int kThreads = 128;
    const Gemm& gemm = task.form<Gemm>();
    const Dims blocks{gemm.batch, CeilDiv(gemm.m, variant.Get("m")),
                      CeilDiv(gemm.n, kThreads / 32 * variant.Get("n"))};
    KernelBuilder kernel(task, *this, variant);
    kernel.AllowRegisters(variant.Get("m") > 2 ? 168 : 96);
    const std::string body =
        absl::Substitute("SkinnyGemm<$0, $1, $2, $3>($4)", variant.Get("m"), variant.Get("n"),
                         variant.Get("u"), kThreads, ArgumentsSource(kernel, gemm, blocks));
    Recipe recipe;
    kernel.AppendTo(recipe, Product(blocks), kThreads, body);
    return recipe;
  }
};

}  // namespace

const Family& CudaSimtFamily() {
  static const SimtKernels family;
  return family;
}

const Family& CudaSkinnyFamily() {
  static const SkinnyKernels family;
  return family;
}

void AppendSimt(Recipe& recipe, const Task& task, const Gemm& gemm) {
  const PrecisionGuarantee guarantee = recipe.guarantee;
  AppendTiles(recipe, task, gemm, {"simt", {{"t", 16}}});
  recipe.guarantee = guarantee;
}

void AppendThen(Recipe& recipe, const Task& task, const Gemm& gemm, const Access& sums) {
  const PrecisionGuarantee guarantee = recipe.guarantee;
  const Dims blocks{gemm.batch, gemm.m, CeilDiv(gemm.n, kSimtThreads)};
  KernelBuilder kernel(task, "then", CudaSimtFamily().sources(), /*dependent_launch=*/false);
  const std::string arguments = ArgumentsSource(kernel, gemm, blocks);
  kernel.Pointer("sums", sums);
  kernel.Indices("sums_strides", sums.strides);
  kernel.AppendTo(recipe, Product(blocks), kSimtThreads,
                  absl::Substitute("FinishSums($0, sums, sums_strides)", arguments));
  recipe.guarantee = guarantee;
}

}  // namespace skud
