#pragma once

#include "kernels/common/cuda/kernel_builder.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/numbers.h"

namespace skud {

std::span<const EmbeddedFile> TwinsFiles();

}  // namespace skud

namespace skud::test {

// For each pair of numbers, a kernel writes these by ptx.cuh's PTX, and then by its twins.
enum Piece : uint8_t {
  kFromF16,
  kToF16,
  kToBf16,
  kToE4m3,
  kToE5m2,
  kPair,
  kMax,
  kMin,
  kExp2,
  kReciprocal,
  kRsqrt,
  kPieces = 12
};

// Any op would do whose tensors have these sizes.
inline Task TwinsTask(const DeviceInfo& gpu) {
  return TaskOf(absl::StrCat("add f32:", kCount, "x24:1x0 f32:", kCount, "x24:1x0"), gpu);
}

inline Recipe TwinsRecipe(const Task& task) {
  static const SourceSet sources = SourcesOf({"tests/support/twins.cuh"}, TwinsFiles());
  KernelBuilder kernel(task, "twins", sources, /*dependent_launch=*/false);
  kernel.Add("a", Type::Pointer(Type::Scalar(Element::kF32)), {{.slot = 0}});
  kernel.Add("b", Type::Pointer(Type::Scalar(Element::kF32)), {{.slot = 1}});
  kernel.Add("out", Type::Pointer(Type::Scalar(Element::kI32)), {{.slot = 2}});
  Recipe recipe;
  kernel.AppendTo(recipe, kCount / 256, 256, "StoreTwins(a, b, reinterpret_cast<U32*>(out))");
  return recipe;
}

}  // namespace skud::test
