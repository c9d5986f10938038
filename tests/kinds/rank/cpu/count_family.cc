#include "absl/strings/str_cat.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "tests/kinds/rank/rank.h"

namespace skud {
namespace {

constexpr char kSource[] = "tests/kinds/rank/cpu/count.simd.h";

class CountKernels final : public Family {
 public:
  CountKernels() : Family("count", SourcesOf({kSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    std::vector<Offer> offers = Combinations(name(), {{"u", {{1}, {8}}}, GrainKnob(task)});
    ChoosePlain(offers);
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Ranking& ranking = task.form<Ranking>();
    HostBuilder kernel(task, *this, variant);
    kernel.Pointer("x", ranking.input);
    kernel.Pointer("out", ranking.output);
    kernel.Indices("strides", ranking.input.strides);
    kernel.Index("length", ranking.length);
    Recipe recipe;
    kernel.AppendTo(recipe, {kSource},
                    absl::StrCat("RankRows<", variant.Get("u"), ">(a, begin, end)"), ranking.rows,
                    /*unit_bytes=*/ranking.length * ranking.length);
    return recipe;
  }
};

}  // namespace

const Family& CpuCountFamily() {
  static const CountKernels family;
  return family;
}

}  // namespace skud
