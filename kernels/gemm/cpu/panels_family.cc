#include "kernels/gemm/cpu/panel_product.h"
#include "kernels/gemm/families.h"
#include "kernels/gemm/gemm.h"

namespace skud {
namespace {

PanelProduct PanelProductOf(const Gemm& gemm) {
  // A batch that shares its B is so many images, and any other so many groups.
  const bool shares_b = gemm.b.strides[0] == 0;
  PanelProduct product{.x = gemm.a,
                       .images = shares_b ? gemm.batch : 1,
                       .width = {gemm.m, gemm.m},
                       .weights = {gemm.b, shares_b ? 1 : gemm.batch, gemm.n, {1, 1, gemm.k}},
                       .output = gemm.output,
                       .then = gemm.then};
  product.x.strides = {gemm.a.strides[0], gemm.a.strides[0], 0, gemm.a.strides[1],
                       gemm.a.strides[2]};
  product.weights.access.strides = {gemm.b.strides[0], gemm.b.strides[2], 0, 0, gemm.b.strides[1]};
  return product;
}

// Whether a step that prepares B at each launch could be repaid.
bool MayRepayPreparing(const Task& task) {
  constexpr double kMostBytes = 16 << 20;
  const Gemm& gemm = task.form<Gemm>();
  return task.call.view(1).rank() == 2 && gemm.batch == 1 && gemm.m > 64 && gemm.n >= 16 &&
         gemm.k > 0 && gemm.a.element == Element::kF32 && FormOfA(gemm).contiguous == 2 &&
         FormOfB(gemm).contiguous && CountOf({gemm.n, gemm.k, 4}) <= kMostBytes &&
         !task.call.is_bit_stable();
}

class PanelsKernels final : public Family {
 public:
  PanelsKernels() : Family("panels", SourcesOf({kPanelProductSource})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (!PreparesB(task) && !MayRepayPreparing(task)) return {};
    const Gemm& gemm = task.form<Gemm>();
    const PanelProduct product = PanelProductOf(gemm);
    Knob reading{"a", {{0}}};
    if (product.is_in_place() && FormOfA(gemm).contiguous == 2) {
      // Rows that lie a multiple of this apart fall on the same sets of the first cache.
      constexpr int64_t kAliasingBytes = 1024;
      const bool may_alias = gemm.k * gemm.a.element_bytes() % kAliasingBytes == 0 && gemm.m > 8;
      reading.choices = {
          {1}, {0, Prior::kGood, may_alias ? "" : "its rows are as quick to read in place"}};
    }
    std::vector<Offer> offers = PanelOffers(task, name(), product, reading);
    if (PreparesB(task)) {
      ChoosePlain(offers);
    } else {
      std::erase_if(offers, [](const Offer& offer) { return offer.prior > Prior::kGood; });
      Demote(offers, Prior::kGood);
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    Recipe recipe;
    AppendPanelProduct(recipe, task, *this, variant, PanelProductOf(task.form<Gemm>()));
    return recipe;
  }
};

}  // namespace

const Family& CpuPanelsFamily() {
  static const PanelsKernels family;
  return family;
}

}  // namespace skud
