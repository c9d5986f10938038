#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/arithmetic.h"
#include "kernels/gemm/cuda/staging.h"
#include "kernels/gemm/families.h"
#include "kernels/gemm/gemm.h"
#include "kernels/map/families.h"
#include "kernels/map/structure.h"
#include "runtime/cuda/cublas.h"

namespace skud {

namespace {

// In the order of Matmul::algorithm: id, tile, splits of K, reduction scheme, swizzle, custom
// option, stages, inner shape and cluster shape.
constexpr std::array kAlgorithmParameters{"a", "t", "k", "r", "w", "o", "s", "i", "c"};

// What NVIDIA recommends for Hopper.
constexpr int64_t kMostWorkspaceKib = 32 << 10;

// Mutating a suggestion has been seen to pay only for a few rows.
constexpr int64_t kMostRowsToMutate = 256;

Matmul::Matrix MatrixOf(const Access& access, const MatrixForm& form) {
  const int64_t bytes = access.element_bytes();
  const int64_t alignment = std::gcd(
      std::gcd(access.origin, std::gcd(form.leading, access.strides[0])) * bytes, kVectorBytes);
  return {{access.displacement(), access.slot},
          form.contiguous == 1,
          form.leading,
          access.strides[0],
          static_cast<int>(alignment)};
}

// The variant that leaves the choice of algorithm to whichever version of the library runs it.
Variant WithoutAlgorithm(Variant variant) {
  std::erase_if(variant.parameters, [](const auto& parameter) {
    return std::ranges::count(kAlgorithmParameters, parameter.first) > 0;
  });
  return variant;
}

Matmul MatmulOf(const Task& task, const Gemm& gemm, const Variant& variant) {
  Matmul matmul{.element = gemm.a.element,
                .tensor_cores = variant.Get("x") != 0,
                .batch = gemm.batch,
                .m = gemm.m,
                .n = gemm.n,
                .k = gemm.k,
                .a = MatrixOf(gemm.a, FormOfA(gemm)),
                .b = MatrixOf(gemm.b, FormOfB(gemm)),
                .out = MatrixOf(gemm.output, FormOf(gemm.output, gemm.m, gemm.n, 2)),
                .epilogue = gemm.epilogue,
                .workspace_slot = task.workspace_slot(),
                .workspace_bytes = int64_t{variant.Get("m")} << 10,
                .has_wide_output = gemm.output.element != gemm.a.element};
  if (gemm.bias) matmul.bias = {gemm.bias->displacement(), gemm.bias->slot};
  if (variant != WithoutAlgorithm(variant)) {
    for (const char* parameter : kAlgorithmParameters)
      matmul.algorithm.push_back(variant.Get(parameter));
  }
  return matmul;
}

Staging StagingOf(const Task& task, const Variant& variant) {
  const Finishing second_step = StatesThen(task.call) ? Finishing::kChain : Finishing::kMap;
  return Stage(task.form<Gemm>(), variant.Get("p") != 0,
               variant.Get("e") != 0 ? Finishing::kLibrary : second_step, task.workspace_slot(),
               int64_t{variant.Get("m")} << 10);
}

// The library checks its algorithm's numerical flags against these when it loads the step.
PrecisionGuarantee GuaranteeOf(const Task& task, const Variant& variant) {
  const Element math = MathElement(task.call.element);
  std::vector<Type> fragments;
  if (variant.Get("x") != 0) {
    fragments = {Type::Matrix({MatrixRole::kA, 16, 8, 8, task.call.element}),
                 Type::Matrix({MatrixRole::kAccumulator, 16, 8, 8, math})};
  }
  return DeriveGuarantee(task.call.element, math, fragments);
}

std::string VersionFor(const Task& task) {
  return task.device.cublas.version.empty() ? CublasVersion() : task.device.cublas.version;
}

class CublasKernels final : public Family {
 public:
  CublasKernels() : Family("cublas", {}) {}
  std::string LibraryOf(const Task& task) const override { return VersionFor(task); }
  Variant ForAnyLibrary(Variant variant) const override { return WithoutAlgorithm(variant); }
  bool calls_library() const override { return true; }

  // Its kernels are chosen by the shape, and some have been wrong only for certain N or K.
  std::string ScopeOf(const Task& task) const override {
    const Gemm& gemm = task.form<Gemm>();
    return absl::StrCat("N=", gemm.n, ",K=", gemm.k);
  }

  VariantSpace SpaceOf(const Task& task) const override {
    return {Offers(task), [&](const Variant& variant) { return IsLegal(task, variant); },
            [&](Device& device) { return Suggested(task, device); }};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Staging staging = StagingOf(task, variant);
    Recipe recipe{.program = {.slots = task.slots()},
                  .backend = Backend::kCublas,
                  .guarantee = GuaranteeOf(task, variant),
                  .workspace_bytes = staging.workspace_bytes};
    for (const Map& map : staging.before) AppendMap(recipe, task, map);
    for (const Staging::Panel& panel : staging.panels) {
      recipe.program.steps.emplace_back(MatmulOf(task, panel.product, variant));
      for (const Map& map : panel.after) AppendMap(recipe, task, map);
      if (const auto& finished = panel.finished; finished.has_value())
        AppendThen(recipe, task, *finished, panel.product.output);
    }
    if (staging.tail) AppendSimt(recipe, task, *staging.tail);
    return recipe;
  }

 private:
  std::vector<Offer> Offers(const Task& task) const {
    const Gemm& gemm = task.form<Gemm>();
    if (gemm.k == 0 || !CublasMayServe(task)) return {};
    const bool is_aligned = FormOfA(gemm).aligned && FormOfB(gemm).aligned &&
                            gemm.n * gemm.a.element_bytes() % kVectorBytes == 0;
    // It has no SiLU, and its alignment preferences leave out the bias.
    const bool can_fuse = gemm.bias && gemm.epilogue != Epilogue::kBiasSilu &&
                          HasAlignedBias(gemm) && gemm.a.element != Element::kF64;
    const auto kib = static_cast<int>(
        std::min(task.call.problem.contract.workspace_bytes >> 10, kMostWorkspaceKib));

    std::vector<Offer> offers;
    for (const int staged : {1, 0}) {
      if (staged != 0 ? is_aligned : !FormOfA(gemm).contiguous || !FormOfB(gemm).contiguous)
        continue;
      for (const int fused : {1, 0}) {
        for (const int tensor_cores : {1, 0}) {
          if ((fused != 0 && !can_fuse) || (tensor_cores == 0 && gemm.a.element != Element::kF32))
            continue;
          offers.push_back(
              {.variant = {name(),
                           {{"p", staged},
                            {"e", fused},
                            {"x", tensor_cores},
                            {"m", staged != 0 || StatesThen(task.call) ? kib / 4 : kib}}},
               .prior = Prior::kFavourite,
               // Its own ReLU does not promise to keep a NaN.
               .listed = fused == 0 || gemm.epilogue != Epilogue::kBiasRelu});
        }
      }
    }
    return offers;
  }

  // Around the first offer that meets the contract, and the first with no fused epilogue.
  std::vector<Variant> Suggested(const Task& task, Device& device) const {
    std::vector<Variant> found;
    std::optional<int> fused;
    for (const Offer& offer : Offers(task)) {
      const Recipe recipe = Build(task, offer.variant);
      const Staging staging = StagingOf(task, offer.variant);
      const bool is_allowed =
          offer.listed &&
          !BrokenTerm(task.call.problem.contract,
                      MakeSku(task.key, recipe.backend, recipe.guarantee), recipe.workspace_bytes);
      if (!is_allowed || staging.panels.empty() || (fused && offer.variant.Get("e") >= *fused))
        continue;
      const Gemm& product = staging.panels[0].product;
      const bool mutate = !fused && product.m <= kMostRowsToMutate;
      for (const Algorithm& algorithm :
           device.Suggest(MatmulOf(task, product, offer.variant), mutate)) {
        Variant& variant = found.emplace_back(offer.variant);
        variant.parameters[2].second = algorithm.tensor_cores ? 1 : 0;
        variant.parameters[3].second = static_cast<int>(CeilDiv(algorithm.workspace_bytes, 1024));
        for (size_t i = 0; i < kAlgorithmParameters.size(); ++i)
          variant.parameters.emplace_back(kAlgorithmParameters[i], algorithm.numbers[i]);
      }
      fused = offer.variant.Get("e");
    }
    return found;
  }

  bool IsLegal(const Task& task, const Variant& variant) const {
    const auto has = [&](const char* parameter) {
      return std::ranges::count(variant.parameters, parameter,
                                &std::pair<std::string, int>::first) == 1;
    };
    const auto is_alike = [&](const Offer& offer) {
      return offer.variant.Get("p") == variant.Get("p") &&
             offer.variant.Get("e") == variant.Get("e");
    };
    const bool has_algorithm = std::ranges::all_of(kAlgorithmParameters, has);
    return variant.family == name() &&
           variant.parameters.size() == 4 + (has_algorithm ? kAlgorithmParameters.size() : 0) &&
           std::ranges::all_of(std::array{"p", "e", "x", "m"}, has) && variant.Get("x") <= 1 &&
           std::ranges::any_of(Offers(task), is_alike);
  }
};

}  // namespace

const Family& CublasFamily() {
  static const CublasKernels family;
  return family;
}

bool CublasMayServe(const Task& task) {
  // Its algorithms each sum in an order of their own, so under bit_stable tuning would change the
  // bits.
  const Contract& contract = task.call.problem.contract;
  return !contract.fixes_order() &&
         contract.backend.value_or(Backend::kCublas) == Backend::kCublas &&
         !VersionFor(task).empty();
}

}  // namespace skud
