#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/fold/cuda/launch.h"
#include "kernels/fold/families.h"

namespace skud {

namespace {

class ColumnsKernels final : public Family {
 public:
  ColumnsKernels() : Family("columns", SourcesOf({"kernels/fold/cuda/columns.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Reduction& reduction = task.form<Reduction>();
    if (reduction.column_lanes == 0 || reduction.length_class > 0) return {};
    const int64_t threads = Product(reduction.outer) / reduction.column_lanes;
    std::vector<Offer> offers;
    bool has_favourite = false;
    for (const int splits : {1, 8, 32, 128, 512}) {
      Offer& offer = offers.emplace_back(Offer{.variant = {name(), {{"u", 8}, {"s", splits}}}});
      const int64_t threads_per_sm = threads * splits / task.device.processors;
      if (splits > 1 && threads_per_sm > 8192)
        offer.pruned = "it has far more parts than the chip can run at once";
      if (threads_per_sm < 256 && splits < 512) offer.prior = Prior::kOutsider;
      if (threads_per_sm < 256 || has_favourite || Product(reduction.inner) < 64) continue;
      offer.prior = Prior::kFavourite;
      has_favourite = true;
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    constexpr int kThreads = 128;
    const Reduction& reduction = task.form<Reduction>();
    const int splits = variant.Get("s");
    const Division division(reduction, /*chunk_lanes=*/1, variant.Get("u"), splits);
    const int64_t teams = division.rows * division.parts;
    Recipe recipe;
    KernelBuilder kernel(task, *this, variant);
    const std::string body =
        absl::Substitute("FoldColumns<$0, $1, $2, $3, $4>(\n      $5)", FoldSource(reduction),
                         reduction.column_lanes, variant.Get("u"), kThreads, Spell(splits == 1),
                         ArgumentsSource(kernel, task, reduction, division, teams));
    kernel.AppendTo(recipe, CeilDiv(teams / reduction.column_lanes, kThreads), kThreads, body);
    if (splits == 1) return recipe;
    recipe.workspace_bytes = teams * StateBytes(task, reduction);
    AppendJoinAbreast(recipe, task, reduction, variant, division, splits);
    return recipe;
  }
};

}  // namespace

const Family& CudaColumnsFamily() {
  static const ColumnsKernels family;
  return family;
}

}  // namespace skud
