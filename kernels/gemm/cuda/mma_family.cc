#include "absl/strings/substitute.h"
#include "kernels/gemm/cuda/tile_product.h"
#include "kernels/gemm/families.h"

namespace skud {
namespace {

// With more, mma.sync cannot keep up with cuBLASLt.
constexpr int64_t kMostRowsToRace = 256;

TileProduct TileProductOf(const Gemm& gemm) {
  return {.batch = gemm.batch,
          .m = gemm.m,
          .n = gemm.n,
          .k = gemm.k,
          .output = gemm.output,
          .then = &gemm.then,
          .is_x_aligned = FormOfA(gemm).contiguous == 2 && FormOfA(gemm).aligned,
          .are_weights_aligned = FormOfB(gemm).aligned};
}

class MmaGemmKernels final : public Family {
 public:
  MmaGemmKernels() : Family("mma", SourcesOf({"kernels/gemm/cuda/dense_weights.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const TileProduct product = TileProductOf(task.form<Gemm>());
    VariantSpace space = product.SpaceOf(task, *this, task.key.extents, Prior::kGood);
    if (!CublasMayServe(task)) return space;
    const char* const pruned = task.key.extents[1] > kMostRowsToRace
                                   ? "with so many rows, cuBLASLt is faster"
                               : product.is_x_aligned && product.are_weights_aligned
                                   ? ""
                                   : "it would load its operands an element at a time";
    for (Offer& offer : space.seeds) offer.pruned = pruned;
    if (*pruned != 0) space.grid.reset();
    return space;
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Gemm& gemm = task.form<Gemm>();
    const TileProduct product = TileProductOf(gemm);
    Recipe recipe;
    product.AppendTo(recipe, task, *this, variant, [&](KernelBuilder& kernel) {
      kernel.Pointer("x", gemm.a);
      kernel.Indices("x_strides", gemm.a.strides);
      kernel.Index("x_step", gemm.a.strides[2]);
      kernel.Pointer("b", gemm.b);
      kernel.Indices("b_strides", gemm.b.strides);
      return absl::Substitute("DenseWeights<$0, $1>", Spell(FormOfB(gemm).contiguous != 2),
                              Spell(product.are_weights_aligned));
    });
    return recipe;
  }
};

}  // namespace

const Family& CudaMmaGemmFamily() {
  static const MmaGemmKernels family;
  return family;
}

}  // namespace skud
