#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/common/access.h"
#include "kernels/gemm/families.h"
#include "kernels/op/shapes.h"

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

// A narrower B would be mostly padding.
bool IsWorthPreparing(const Call& call, const Gemm& gemm) {
  return call.tensors[1].is_constant && gemm.n >= 8 && gemm.k > 0;
}

// Sees whether its chain is a bias, and then at most an activation that has a name.
void NameEpilogue(Gemm& gemm) {
  using Kind = Chain::Operation::Kind;
  const Chain& chain = gemm.then.chain;
  if (chain.tensors.size() != 3 || gemm.then.product < 0 || chain.operations.size() < 3 ||
      chain.operations.size() > 4)
    return;
  const Chain::Tensor& bias = chain.tensors[1 - gemm.then.product];
  const Chain::Operation& sum = chain.operations[2];
  if (bias.role != Chain::Tensor::Role::kInput || !bias.is_shared ||
      bias.access.element != gemm.a.element || chain.operations[1].kind != Kind::kLoad ||
      sum.function != Function::kAdd || chain.tensors[2].access.element != sum.type)
    return;
  static const std::map<Function, Epilogue> named{{Function::kRelu, Epilogue::kBiasRelu},
                                                  {Function::kGeluTanh, Epilogue::kBiasGelu},
                                                  {Function::kSilu, Epilogue::kBiasSilu}};
  const auto activation = named.find(chain.operations.back().function);
  if (chain.operations.size() == 4 && activation == named.end()) return;
  gemm.epilogue = chain.operations.size() == 4 ? activation->second : Epilogue::kBias;
  gemm.bias = bias.access;
  gemm.bias->strides = {bias.access.strides.back()};
}

class GemmComputation final : public ProductOf<Gemm> {
 public:
  GemmComputation(const Call& call, const Gemm& gemm, Summary given, Precautions needed)
      : ProductOf(gemm, std::move(given), needed), is_prepared_(IsWorthPreparing(call, gemm)) {}

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu())
      return {&CudaSkinnyFamily(), &CublasFamily(), &CudaMmaGemmFamily(), &CudaSimtFamily()};
    std::vector<const Family*> families;
    if (form.bias || form.then.is_identity()) families.push_back(&GemmLoopFamily());
    if (!device.has_host_kernels()) return families;
    if (!is_prepared_) families.insert(families.end(), {&CpuSkinnyFamily(), &CpuTilesFamily()});
    families.push_back(&CpuPanelsFamily());
    return families;
  }

  absl::StatusOr<std::string> FitOn(const Task& task) const override {
    return is_prepared_ && !task.device.is_gpu() ? " const" : "";
  }

  std::optional<Problem> RowAlone(const Call& call) const override {
    std::optional<Problem> alone = LastRowOf(call.problem, 0, /*kept=*/0);
    if (alone) alone->operands[1] = LastAlong(call.view(1), call.view(1).rank() - 3);
    return alone;
  }

  Tolerance ToleranceOf(const Call& call, const Comparison& comparison) const override {
    if (StatesThen(call)) return ProductOf::ToleranceOf(call, comparison);
    // It may round before the bias.
    Number more = form.bias ? 8 * LimitsOf(call.element).epsilon : 0;
    if (comparison.guarantee.math_precision == MathPrecision::kTf32)
      more += 64 * LimitsOf(Element::kF16).epsilon * std::sqrt(static_cast<Number>(form.k));
    return ToleranceOfSums(call, comparison, more);
  }

 private:
  bool is_prepared_;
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

bool PreparesB(const Task& task) { return IsWorthPreparing(task.call, task.form<Gemm>()); }

Lowered LowerGemm(const Call& call) {
  const Operand& output = call.view(call.operand_count());
  Gemm gemm{.batch = output.rank() == 3 ? output.shape[0] : 1,
            .m = output.shape[output.rank() - 2],
            .n = output.shape.back(),
            .k = call.view(0).shape.back(),
            .a = Batched(call, 0),
            .b = Batched(call, 1),
            .output = Batched(call, call.operand_count()),
            .then = ThenOf(call)};
  NameEpilogue(gemm);
  // The key of an epilogue= tells only whether its bias is aligned, so no other step is compiled
  // in.
  if (!StatesThen(call) && !HasAlignedBias(gemm)) gemm.then.chain.tensors[1].step.reset();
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
  const bool is_over_weights =
      b.rank() == 2 || call.tensors[1].is_constant || (b.shape[0] > 1 && b.strides[0] == 0);
  const Dims extents = is_over_weights ? exact : Bucketed(gemm);
  const bool has_whole_rows = gemm.n * gemm.output.element_bytes() % kVectorBytes == 0;
  const double products = CountOf({gemm.batch, gemm.m, gemm.n, gemm.k});
  Computation::Summary summary{
      .structure =
          absl::StrCat("gemm ", FormText(FormOfA(gemm)), " ", FormText(FormOfB(gemm)),
                       has_whole_rows ? " a" : " u", HasAlignedBias(gemm) ? "" : " bias-u",
                       gemm.k == 0 ? " k0" : "", StatesThen(call) ? gemm.then.structure() : ""),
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
  return std::make_shared<GemmComputation>(call, gemm, std::move(summary), precautions);
}

}  // namespace skud
