#include "kernels/fold/cuda/launch.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/fold/families.h"

namespace skud {

Division::Division(const Dims& outer, Dims extents, bool is_even, int chunk_lanes, int64_t batch,
                   int splits)
    : lanes(chunk_lanes),
      even(lanes == 1 || is_even),
      rows(Product(outer)),
      inner(std::move(extents)) {
  inner.back() = std::max<int64_t>(inner.back() / lanes, 1);
  chunks = Product(inner);
  // The cap keeps the count of teams within a 32-bit index.
  const int64_t most = std::clamp<int64_t>((int64_t{1} << 29) / rows, 1, splits);
  part_chunks = RoundUp(CeilDiv(chunks, most), batch);
  parts = CeilDiv(chunks, part_chunks);
  batches = part_chunks / batch;
}

int StateBytes(const Task& task, const Reduction& reduction) {
  const int math = Bits(task.math().value_or(Element::kF64)) / 8;
  switch (reduction.fold) {
    case Fold::kArgmax:
    case Fold::kArgmin:
      return 16;
    case Fold::kLayerNorm:
      return 3 * math;
    case Fold::kLogsumexp:
    case Fold::kSoftmax:
    case Fold::kLogSoftmax:
      return 2 * math;
    default:
      return math;
  }
}

std::string FoldSource(const Reduction& reduction) {
  return absl::StrCat(Name(reduction.fold), "Fold<", Spell(reduction.input.element), ">");
}

std::string ArgumentsSource(KernelBuilder& kernel, const Task& task, const Reduction& reduction,
                            const Division& division, int64_t teams) {
  const auto outer = std::ssize(reduction.outer);
  const auto head = [&](const Dims& strides) {
    return Dims(strides.begin(), strides.begin() + outer);
  };
  std::vector<Access> parameters = reduction.parameters;
  parameters.resize(2, reduction.input);  // A fold that has none never reads them.
  const Element math = MathElement(task.call.element);
  const auto eps = static_cast<int64_t>(Encode(math, reduction.eps).value_or(ElementBits{})[0]);
  const std::vector<std::string> fields{
      kernel.Pointer("out", reduction.output),
      kernel.Pointer("in", reduction.input),
      kernel.Pointer("weight", parameters[0]),
      kernel.Pointer("bias", parameters[1]),
      kernel.Pointer("states", {.slot = task.workspace_slot()}),
      kernel.Divisors("outer", reduction.outer),
      kernel.Indices("out_strides", head(reduction.output.strides)),
      kernel.Indices("in_strides", head(reduction.input.strides)),
      "{" + kernel.Divisors("inner", division.inner),
      kernel.Indices("inner_strides",
                     {reduction.input.strides.begin() + outer, reduction.input.strides.end()}),
      kernel.Index("width", reduction.inner.back()),
      kernel.Index("chunks", division.chunks),
      kernel.Index("part_chunks", division.part_chunks),
      kernel.Index("parts", division.parts) + "}",
      kernel.Indices("steps", {reduction.output.strides.back(), parameters[0].strides.back(),
                               parameters[1].strides.back()}),
      kernel.Divisor("rows", division.rows),
      kernel.Index("teams", teams),
      kernel.Add("count", Type::Scalar(Element::kI64), {{Product(reduction.inner)}}),
      kernel.Add("eps", Type::Scalar(math), {{eps}})};
  return absl::Substitute("FoldArguments<$0, $1, $2, $3, $4>{$5}", Spell(reduction.input.element),
                          Spell(reduction.output.element), Spell(kernel.index()), outer,
                          reduction.inner.size(), absl::StrJoin(fields, ", "));
}

void AppendJoinAbreast(Recipe& recipe, const Task& task, const Reduction& reduction,
                       const Variant& variant, const Division& division, int splits) {
  constexpr int kThreads = 512;
  const int groups = std::clamp(splits / 8, 1, 16);
  KernelBuilder kernel(task, CudaColumnsFamily(), variant);
  const std::string arguments = ArgumentsSource(kernel, task, reduction, division, division.rows);
  const std::string shared = kernel.Shared("joining", Type::Scalar(Element::kI32),
                                           kThreads * StateBytes(task, reduction) / 4);
  kernel.AppendTo(recipe, CeilDiv(division.rows, kThreads / groups), kThreads,
                  absl::Substitute("JoinAbreast<$0, $1, $2>(\n      $3, $4)", FoldSource(reduction),
                                   groups, kThreads, arguments, shared));
}

}  // namespace skud
