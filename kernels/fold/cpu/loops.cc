#include "kernels/common/cpu/loop_cursor.h"
#include "kernels/common/cpu/loop_family.h"
#include "kernels/fold/families.h"
#include "kernels/fold/folds.cuh"

namespace skud {
namespace {

using portable::FoldKind;
using portable::Math;
using portable::Narrow;
using portable::Widen;

// Halves a run until it is short, so that rounding errors grow with the logarithm of its length.
template <typename F, typename T>
typename F::State FoldRun(Cursor<const T> x, int64_t first, int64_t count) {
  constexpr int kShort = 8;
  if (count > kShort)
    return F::Join(FoldRun<F>(x, first, count / 2),
                   FoldRun<F>(x, first + count / 2, count - count / 2));
  x.data = &x[first];
  return F::template Of<kShort>(x, 0, static_cast<int>(count), first);
}

template <typename F, typename T>
typename F::State FoldSegments(const Reduction& reduction, void* const* pointers, const Dims& row,
                               int64_t first, int64_t count) {
  if (count > 1) {
    return F::Join(
        FoldSegments<F, T>(reduction, pointers, row, first, count / 2),
        FoldSegments<F, T>(reduction, pointers, row, first + count / 2, count - count / 2));
  }
  Dims at = row;
  for (const int64_t coordinate : Unravel(first * reduction.inner.back(), reduction.inner))
    at.push_back(coordinate);
  return FoldRun<F>(Cursor<const T>(reduction.input, pointers, at), 0, reduction.inner.back());
}

template <typename F, typename T>
void FoldRow(const Reduction& reduction, void* const* pointers, const Dims& row) {
  const int64_t count = Product(reduction.inner);
  const Cursor<typename F::Result> out(reduction.output, pointers, row);
  const Cursor<const T> x(reduction.input, pointers, row);
  if constexpr (F::kKind == FoldKind::kScan) {
    // Terms are joined in pairs, pairs of pairs and so on, and each sum is of those from the
    // smallest up. So small terms are not lost, and sums of terms that are not negative never fall.
    std::array<typename F::State, 64> levels;
    for (int64_t at = 0; at < count; ++at) {
      const auto i = static_cast<uint64_t>(at);
      auto sum = F::Join(F::Empty(), Widen(x[at]));
      const int merged = std::countr_one(i);
      for (int level = 0; level < merged; ++level) sum = F::Join(levels[level], sum);
      levels[merged] = sum;
      for (uint64_t rest = i & (i + 1); rest != 0; rest &= rest - 1)
        sum = F::Join(levels[std::countr_zero(rest)], sum);
      out[at] = Narrow<T>(static_cast<Math<T>>(sum));
    }
  } else {
    const auto state =
        FoldSegments<F, T>(reduction, pointers, row, 0, count / reduction.inner.back());
    if constexpr (F::kKind == FoldKind::kReduction) {
      out[0] = F::Finish(state, count);
    } else {
      const auto prepared = F::Prepare(state, count, static_cast<Math<T>>(reduction.eps));
      const auto parameter = [&](int i) {
        return i < F::kParameters ? Cursor<const T>(reduction.parameters[i], pointers, 0) : x;
      };
      const Cursor<const T> weight = parameter(0);
      const Cursor<const T> bias = parameter(1);
      for (int64_t i = 0; i < count; ++i) out[i] = F::Apply(prepared, x[i], weight[i], bias[i]);
    }
  }
}

template <template <typename> class F>
constexpr auto kFolding = []<typename T>(T) { return &FoldRow<F<T>, T>; };

auto RowFolderFor(const Reduction& reduction) {
  switch (reduction.fold) {
#define SKUD_CASE(name, elements) \
  case Fold::k##name:             \
    return With##elements(reduction.input.element, kFolding<portable::name##Fold>);
    SKUD_FOLDS(SKUD_CASE)
#undef SKUD_CASE
  }
  __builtin_unreachable();
}

// One thread makes each output, in one order, so the number of threads never changes the bits.
Loops LoopsOfFold(const Task& task) {
  const auto run = [&reduction = task.form<Reduction>()](LoopThreads threads, int /*side*/,
                                                         void* const* pointers) {
    const auto fold_row = RowFolderFor(reduction);
    threads.ForEach(Product(reduction.outer), [&](int64_t row) {
      fold_row(reduction, pointers, Unravel(row, reduction.outer));
    });
  };
  return {.run = run, .changes_bits = task.call.is_bit_stable()};
}

}  // namespace

const Family& FoldLoopFamily() {
  static const LoopFamily family(LoopsOfFold);
  return family;
}

}  // namespace skud
