#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/common/access.h"
#include "kernels/gemm/families.h"

namespace skud {
namespace {

Access Batched(const Call& call, int slot) {
  Access access = ElementAccess(call, slot);
  if (access.strides.size() == 2) access.strides.insert(access.strides.begin(), 0);
  return access;
}

// The lengths of a product of activations change from call to call, so its keys must be few.
Dims Bucketed(const Gemm& gemm) {
  constexpr int64_t kShortest = 64;
  Dims extents =
      RoundedUp({gemm.batch, gemm.m, std::max(gemm.n, kShortest), std::max(gemm.k, kShortest)});
  for (int64_t& extent : std::span(extents).subspan(1)) {
    const bool is_power_of_four = std::countr_zero(static_cast<uint64_t>(extent)) % 2 == 0;
    if (!is_power_of_four) extent *= 2;
  }
  return extents;
}

std::string FormText(const MatrixForm& form) {
  return absl::StrCat(form.contiguous ? (form.contiguous == 2 ? "r" : "c") : "n",
                      form.aligned ? "a" : "u");
}

class GemmComputation final : public ComputationOf<Gemm> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu()) return {&CudaSkinnyFamily(), &CublasFamily(), &CudaSimtFamily()};
    if (!device.has_host_compiler()) return {&GemmLoopFamily()};
    return {&GemmLoopFamily(), &CpuSkinnyFamily(), &CpuTilesFamily()};
  }

  Tolerance ToleranceOf(const Call& call, const Comparison& comparison) const override {
    // It may round before the bias.
    Number more = form.bias ? 8 * LimitsOf(call.element).epsilon : 0;
    if (comparison.guarantee.math_precision == MathPrecision::kTf32)
      more += 64 * LimitsOf(Element::kF16).epsilon * std::sqrt(static_cast<Number>(form.k));
    return ToleranceOfSums(call, comparison, more);
  }
};

}  // namespace

MatrixForm FormOf(const Access& matrix, int64_t rows, int64_t columns, int preferred) {
  const int64_t lanes = kVectorBytes / matrix.element_bytes();
  const Dims extents{1, rows, columns};
  for (const int dim : {preferred, 3 - preferred}) {
    const int64_t leading = extents[3 - dim] > 1 ? matrix.strides[3 - dim] : extents[dim];
    if ((matrix.strides[dim] != 1 && extents[dim] > 1) || leading < extents[dim] ||
        matrix.strides[0] < 0)
      continue;
    const auto is_whole = [&](int64_t n) { return n % lanes == 0; };
    return {dim, leading,
            std::ranges::all_of(Dims{extents[dim], leading, matrix.strides[0], matrix.origin},
                                is_whole)};
  }
  return {};
}

bool HasAlignedBias(const Gemm& gemm) {
  return !gemm.bias || (gemm.bias->strides[0] == 1 &&
                        gemm.bias->origin * gemm.bias->element_bytes() % kVectorBytes == 0);
}

Lowered LowerGemm(const Call& call) {
  const Operand& output = call.view(call.operand_count());
  Gemm gemm{.batch = output.rank() == 3 ? output.shape[0] : 1,
            .m = output.shape[output.rank() - 2],
            .n = output.shape.back(),
            .k = call.view(0).shape.back(),
            .a = Batched(call, 0),
            .b = Batched(call, 1),
            .output = Batched(call, call.operand_count()),
            .epilogue = call.epilogue.value_or(Epilogue::kIdentity)};
  if (call.operand_count() == 3) gemm.bias = ElementAccess(call, 2);
  gemm.output.strides = {gemm.m * gemm.n, gemm.n, 1};
  // A batch that shares its B is only more rows.
  if (gemm.b.strides[0] == 0 && (gemm.m == 1 || gemm.a.strides[0] == gemm.m * gemm.a.strides[1])) {
    if (gemm.m == 1) gemm.a.strides[1] = gemm.a.strides[0];
    gemm.m *= std::exchange(gemm.batch, 1);
  }
  if (gemm.batch == 1) gemm.a.strides[0] = gemm.output.strides[0] = 0;

  Dims exact = RoundedUp({gemm.batch, gemm.m});
  exact.insert(exact.end(), {gemm.n, gemm.k});
  const Operand& b = call.view(1);
  const bool is_over_weights = b.rank() == 2 || (b.shape[0] > 1 && b.strides[0] == 0);
  const Dims extents = is_over_weights ? exact : Bucketed(gemm);
  const bool has_whole_rows = gemm.n * gemm.output.element_bytes() % kVectorBytes == 0;
  const double products = CountOf({gemm.batch, gemm.m, gemm.n, gemm.k});
  Computation::Summary summary{
      .structure = absl::StrCat("gemm ", FormText(FormOfA(gemm)), " ", FormText(FormOfB(gemm)),
                                has_whole_rows ? " a" : " u", HasAlignedBias(gemm) ? "" : " bias-u",
                                gemm.k == 0 ? " k0" : ""),
      .key_extents = extents,
      .former_key_extents = extents == exact ? Dims{} : exact,
      .math = MathElement(call.element),
      .least_bytes = gemm.output.storage_bytes +
                     DistinctBytes(gemm.a, {gemm.batch, gemm.m, gemm.k}) +
                     DistinctBytes(gemm.b, {gemm.batch, gemm.k, gemm.n}),
      .work = products / 16 + CountOf({gemm.batch, gemm.m + gemm.n, gemm.k}) +
              CountOf({gemm.batch, gemm.m, gemm.n}),
      .flops = 2 * products};
  // Up to this many terms, even a plain chain of products is accurate enough.
  const Computation::Precautions precautions{.tries_level_values = gemm.k > 2048};
  return std::make_shared<GemmComputation>(std::move(gemm), std::move(summary), precautions);
}

}  // namespace skud
