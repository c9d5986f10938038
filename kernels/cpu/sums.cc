#include "kernels/cpu/sums.h"

#include <array>
#include <bit>

#include "kernels/cpu/common.h"
#include "kernels/portable/elementwise.cuh"
#include "kernels/portable/folds.cuh"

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

// One line of the output along the indexed dim.
template <typename T>
void AddLine(const IndexAdd& add, void* const* pointers, const Dims& at) {
  const auto along_dim = [&]<typename U>(Cursor<U> cursor, const Access& access) {
    cursor.step = access.strides[add.dim];
    return cursor;
  };
  const auto out = along_dim(Cursor<T>(add.output, pointers, at), add.output);
  const auto x = along_dim(Cursor<const T>(add.x, pointers, at), add.x);
  const auto source = along_dim(Cursor<const T>(add.source, pointers, at), add.source);
  std::vector<Math<T>> sums(add.extents[add.dim]);
  for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = Widen(x[i]);
  for (int64_t term = 0; term < add.terms; ++term) {
    const int64_t place = IndexAt(add.indices, pointers, term * add.indices.strides[0]);
    if (portable::IsWithin(place, std::ssize(sums)))
      sums[place] = portable::math::Plus(sums[place], Widen(source[term]));
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) out[i] = Narrow<T>(sums[i]);
}

template <typename M>
M Activate(Epilogue epilogue, M x) {
  if (epilogue == Epilogue::kBiasRelu) return portable::Relu::Of(x);
  if (epilogue == Epilogue::kBiasGelu) return portable::GeluTanh::Of(x);
  return epilogue == Epilogue::kBiasSilu ? portable::Silu::Of(x) : x;
}

template <typename T>
void MultiplyRow(const Gemm& gemm, Crew crew, void* const* pointers, int64_t batch, int64_t row) {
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
    if (crew.IsInterrupted()) return;
  }
  for (int64_t j = 0; j < gemm.n; ++j) {
    sums[j] += totals[j];
    if (gemm.bias) sums[j] += Widen(Cursor<const T>(*gemm.bias, pointers, 0)[j]);
    out[j] = Narrow<T>(Activate(gemm.epilogue, sums[j]));
  }
}

}  // namespace

void RunReduction(const Reduction& reduction, Crew crew, void* const* pointers) {
  const auto fold_row = RowFolderFor(reduction);
  crew.ForEach(Product(reduction.outer),
               [&](int64_t row) { fold_row(reduction, pointers, Unravel(row, reduction.outer)); });
}

void RunIndexAdd(const IndexAdd& add, Crew crew, void* const* pointers) {
  const auto add_line = WithNumbers(add.x.element, []<typename T>(T) { return &AddLine<T>; });
  Dims lines = add.extents;
  lines[add.dim] = 1;
  crew.ForEach(Product(lines),
               [&](int64_t line) { add_line(add, pointers, Unravel(line, lines)); });
}

void RunGemm(const Gemm& gemm, Crew crew, void* const* pointers) {
  const auto multiply_row =
      WithFloats(gemm.a.element, []<typename T>(T) { return &MultiplyRow<T>; });
  crew.ForEach(gemm.batch * gemm.m, [&](int64_t row) {
    multiply_row(gemm, crew, pointers, row / gemm.m, row % gemm.m);
  });
}

}  // namespace skud
