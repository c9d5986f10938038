#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/convolution/sliding.h"

namespace skud {
namespace {

constexpr char kPoolSource[] = "kernels/convolution/cpu/pool.simd.h";

class PoolKernels final : public Family {
 public:
  PoolKernels() : Family("pool", SourcesOf({kPoolSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    std::vector<Offer> offers = Combinations(name(), {GrainKnob(task)});
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    constexpr int64_t kChunk = 256;
    const Pooling& pooling = task.form<Pooling>();
    HostBuilder kernel(task, *this, variant);
    DeclareSliding(kernel, pooling);
    kernel.Index("chunk", kChunk);
    const int64_t units =
        pooling.images * pooling.height.output * CeilDiv(pooling.channels, kChunk);
    Recipe recipe;
    kernel.AppendTo(
        recipe, {kPoolSource}, absl::StrCat("Pool<", Spell(pooling.averages), ">(a, begin, end)"),
        units,
        static_cast<int64_t>(std::min(4 * task.work() / static_cast<double>(units), 0x1p40)));
    return recipe;
  }
};

}  // namespace

const Family& CpuPoolFamily() {
  static const PoolKernels family;
  return family;
}

}  // namespace skud
