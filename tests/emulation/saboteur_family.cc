#include "tests/emulation/saboteur_family.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/common/access.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/fold/fold.h"
#include "kernels/map/computation.h"

namespace skud {

std::span<const EmbeddedFile> SaboteurFiles();

namespace {

// Any other name does not compile.
constexpr std::array<absl::string_view, 13> kSaboteurs{"honest", "skip", "overrun", "off", "trap",
                                                       "wild",   "hang", "ragged",  "nan", "dirty",
                                                       "flaky",  "mine", "vandal"};

class Saboteurs final : public Family {
 public:
  Saboteurs() : Family("saboteur", SourcesOf({"tests/emulation/saboteur.cuh"}, SaboteurFiles())) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (!task.device.is_gpu() || task.key.element != Element::kF32) return {};
    std::vector<Offer> offers;
    for (const absl::string_view which : absl::StrSplit(
             absl::NullSafeStringView(std::getenv("SKUD_SABOTEURS")), ',', absl::SkipEmpty())) {
      if (task.key.op_name !=
          (which == "chain" ? "sum" : (absl::StartsWith(which, "q") ? "fused" : "fma")))
        continue;
      offers.push_back(
          {.variant = {name(), {{std::string(which), 1}}}, .prior = Prior::kFavourite});
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    if (task.op().name == "fused") return BuildQuantiser(task, variant);
    if (task.op().name == "sum") return BuildChain(task, variant, task.form<Reduction>());
    const Map& map = task.form<Maps>().maps[0];
    const auto* const which = std::ranges::find(kSaboteurs, variant.parameters[0].first);
    KernelBuilder kernel(task, *this, variant);
    kernel.Index("sabotage", which - kSaboteurs.begin());
    kernel.Pointer("a", map.inputs[0]);
    kernel.Pointer("b", map.inputs[1]);
    kernel.Pointer("c", map.inputs[2]);
    kernel.Pointer("out", map.output);
    kernel.Pointer("workspace", {.slot = task.workspace_slot(), .element = Element::kI32});
    kernel.Index("count", Product(map.extents));
    Recipe recipe{.workspace_bytes = 4};
    kernel.AppendTo(recipe, 1, 1,
                    which != kSaboteurs.end() ? "Saboteur(sabotage, a, b, c, out, workspace, count)"
                                              : "Undeclared()");
    return recipe;
  }

 private:
  Recipe BuildQuantiser(const Task& task, const Variant& variant) const {
    const int64_t count = task.call.terms;
    const bool is_stray = variant.Get("qstray") != 0;
    KernelBuilder kernel(task, *this, variant);
    int slot = 0;
    for (const char* name : {"x", "mean", "steps", "above"})
      kernel.Pointer(name, ElementAccess(task.call, slot++));
    kernel.Index("count", count);
    kernel.Index("first", is_stray ? count / 3 : 0);
    kernel.Index("last", is_stray ? count / 3 + 1 : count);
    kernel.Index("error", is_stray ? 3 : variant.Get("qbiased"));
    Recipe recipe;
    kernel.AppendTo(recipe, 1, 1, "Quantise(x, mean, steps, above, count, first, last, error)");
    return recipe;
  }

  Recipe BuildChain(const Task& task, const Variant& variant, const Reduction& row) const {
    KernelBuilder kernel(task, *this, variant);
    kernel.Pointer("x", row.input);
    kernel.Pointer("out", row.output);
    kernel.Index("count", Product(row.inner));
    Recipe recipe;
    kernel.AppendTo(recipe, 1, 1, "ChainSum(x, out, count)");
    return recipe;
  }
};

}  // namespace

const Family& SaboteurFamily() {
  static const Saboteurs family;
  return family;
}

}  // namespace skud
