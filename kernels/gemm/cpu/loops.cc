#include "kernels/common/cpu/loop_cursor.h"
#include "kernels/common/cpu/loop_family.h"
#include "kernels/common/portable/bank.cuh"
#include "kernels/common/portable/elementwise.cuh"
#include "kernels/gemm/families.h"

namespace skud {
namespace {

using portable::Math;
using portable::Narrow;
using portable::Widen;

template <typename M>
M Activate(Epilogue epilogue, M x) {
  if (epilogue == Epilogue::kBiasRelu) return portable::Relu::Of(x);
  if (epilogue == Epilogue::kBiasGelu) return portable::GeluTanh::Of(x);
  return epilogue == Epilogue::kBiasSilu ? portable::Silu::Of(x) : x;
}

template <typename T>
void MultiplyRow(const Gemm& gemm, LoopThreads threads, void* const* pointers, int64_t batch,
                 int64_t row) {
  const Cursor<const T> a(gemm.a, pointers, Dims{batch, row});
  const Cursor<T> out(gemm.output, pointers, Dims{batch, row});
  constexpr int64_t kChainTerms = 256;
  std::vector<Math<T>> totals(gemm.n);
  std::vector<Math<T>> sums(gemm.n);
  for (int64_t k = 0; k < gemm.k; ++k) {
    const Cursor<const T> b(gemm.b, pointers, batch * gemm.b.strides[0] + k * gemm.b.strides[1]);
    const Math<T> factor = Widen(a[k]);
    for (int64_t j = 0; j < gemm.n; ++j) sums[j] += factor * Widen(b[j]);
    if ((k + 1) % kChainTerms != 0) continue;
    for (int64_t j = 0; j < gemm.n; ++j) portable::Bank(totals[j], sums[j]);
    if (threads.IsInterrupted()) return;
  }
  for (int64_t j = 0; j < gemm.n; ++j) {
    sums[j] += totals[j];
    if (gemm.bias) sums[j] += Widen(Cursor<const T>(*gemm.bias, pointers, 0)[j]);
    out[j] = Narrow<T>(Activate(gemm.epilogue, sums[j]));
  }
}

Loops LoopsOfGemm(const Task& task) {
  constexpr int64_t kMostQuickProducts = 1 << 24;
  const Gemm& gemm = task.form<Gemm>();
  const auto run = [&gemm](LoopThreads threads, int /*side*/, void* const* pointers) {
    const auto multiply_row =
        WithFloats(gemm.a.element, []<typename T>(T) { return &MultiplyRow<T>; });
    threads.ForEach(gemm.batch * gemm.m, [&](int64_t row) {
      multiply_row(gemm, threads, pointers, row / gemm.m, row % gemm.m);
    });
  };
  return {.run = run,
          .changes_bits = task.call.is_bit_stable(),
          .is_quick = gemm.k <= kMostQuickProducts / (gemm.batch * gemm.m * gemm.n),
          .work_bytes = task.call.view(0).elements() * 64};
}

}  // namespace

const Family& GemmLoopFamily() {
  static const LoopFamily family(LoopsOfGemm);
  return family;
}

}  // namespace skud
