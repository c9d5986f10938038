#include "kernels/common/comparison.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/base/arithmetic.h"
#include "kernels/common/cuda/kernel_builder.h"

namespace skud {

namespace {

template <typename T>
void CompareOnHost(void* const* pointers, int64_t bytes, Tolerance tolerance) {
  if (std::memcmp(pointers[0], pointers[1], bytes) == 0) return;
  const auto* got = static_cast<const T*>(pointers[0]);
  const auto* want = static_cast<const T*>(pointers[1]);
  const int64_t count = bytes / sizeof(T);
  for (int64_t i = 0; i < count; ++i) {
    portable::Compare(got[i], want[i], count - i, tolerance, *static_cast<Findings*>(pointers[2]));
  }
}

auto HostComparison(Element element) {
  switch (element) {
    case Element::kF16:
      return CompareOnHost<portable::F16>;
    case Element::kBf16:
      return CompareOnHost<portable::Bf16>;
    case Element::kF32:
      return CompareOnHost<float>;
    case Element::kF64:
      return CompareOnHost<double>;
    default:
      return CompareOnHost<uint8_t>;
  }
}

}  // namespace

Element ComparedAs(Element element) {
  return IsFloat(element) && Bits(element) >= 16 ? element : Element::kU8;
}

Recipe ComparisonRecipe(const Task& task, Element stored, int64_t bytes, Tolerance tolerance) {
  const Element element = ComparedAs(stored);
  Recipe recipe;
  if (task.device.is_gpu()) {
    constexpr int kThreads = 256;
    const Type vectors =
        Type::Pointer(Type::Vector(Type::Scalar(element), 8 * kVectorBytes / Bits(element)));
    const Type count = Type::Scalar(Element::kI64);
    static const SourceSet sources = SourcesOf({"kernels/common/cuda/compare.cuh"});
    KernelBuilder kernel(task, "compare", sources, /*dependent_launch=*/false);
    kernel.Add("got", vectors, {{.slot = 0}});
    kernel.Add("want", vectors, {{.slot = 1}});
    kernel.Add("report", Type::Pointer(Type::Atomic(count)), {{.slot = 2}});
    kernel.Add("count", count, {{bytes / kVectorBytes}});
    kernel.Add("relative", Type::Scalar(Element::kF64),
               {{std::bit_cast<int64_t>(tolerance.relative)}});
    kernel.Add("absolute", Type::Scalar(Element::kF64),
               {{std::bit_cast<int64_t>(tolerance.absolute)}});
    const int64_t blocks =
        std::min(CeilDiv(bytes / kVectorBytes, kThreads), 8 * int64_t{task.device.processors});
    kernel.AppendTo(recipe, blocks, kThreads,
                    "CompareStorages(got, want, report, count, {relative, absolute})");
  } else {
    recipe.program.prebuilt = [=](void* const* pointers, Interrupt* /*interrupt*/) {
      HostComparison(element)(pointers, bytes, tolerance);
    };
  }
  recipe.program.slots = 3;
  return recipe;
}

}  // namespace skud
