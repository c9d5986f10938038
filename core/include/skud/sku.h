#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "skud/element.h"
#include "skud/export.h"

// The vocabulary that names a kernel. It follows the Rust crate baracuda-kernels, and keeps its op
// numbers. As for Element, numbers never change and any enum may grow.

namespace skud {

enum class Category : uint8_t {
  kShapeLayout = 1,
  kTernaryElementwise = 2,
  kUnaryElementwise = 3,
  kBinaryElementwise = 4,
  kGatedActivation = 5,
  kReduction = 6,
  kSoftmax = 7,
  kNormalization = 8,
  kScan = 9,
  kIndexing = 10,
  kEmbedding = 11,
  kGemm = 12,
  kFused = 13,  // This and the next are skud's own.
  kUser = 14,   // The ops that users define. Their numbers are a hash of their names.
  kConvolution = 15,
  kPooling = 16,
  kAttention = 17,
  kQuantization = 18,
  kFunction = 19,  // Those that are tuned in their callers' processes. Numbered as kUser.
};

// Row- or column-major storage of a GEMM's A, B and result.
enum class Layout : uint8_t { kRrr = 1, kRcr = 2 };

enum class Epilogue : uint8_t {
  kIdentity = 1,
  kBias = 2,
  kBiasRelu = 3,
  kBiasGelu = 4,
  kBiasSilu = 5,
};

// What a kernel was compiled for. A CUDA architecture is ten times its SM number, plus one if it
// uses that chip's own instructions, so those not listed have numbers too.
enum class Arch : uint16_t {
  kX86_64 = 1,
  kAarch64 = 2,
  kSm75 = 750,
  kSm80 = 800,
  kSm89 = 890,
  kSm90a = 901,
  kSm100 = 1000,
};

enum class Backend : uint8_t { kBespoke = 1, kCublas = 2, kCpu = 3, kCaller = 4 };

// The precision inside the multiply.
enum class MathPrecision : uint8_t {
  kNone = 1,  // Pure data movement.
  kF16 = 2,
  kBf16 = 3,
  kTf32 = 4,
  kF32 = 5,
  kF64 = 6,
  kInt4 = 7,
  kInt8 = 8,
  kInt16 = 9,
  kInt32 = 10,
  kInt64 = 11,
  kWinogradF32 = 12,  // Products of Winograd's transforms, with about ten times f32's error.
  kUnknown = 13,      // That of a caller's function.
};

struct PrecisionGuarantee {
  MathPrecision math_precision = MathPrecision::kNone;
  // What sums are kept in, partial sums included. For data movement, the element itself.
  Element accumulator = Element::kF32;
  // The same inputs on the same hardware give the same bits.
  bool bit_stable_on_same_hardware = false;
  // No float atomics across blocks, and no schedule that changes from run to run.
  bool deterministic = false;
  // It was chosen under batch_invariant=true, so an output's bits depend only on what it reads.
  bool batch_invariant = false;

  friend auto operator<=>(const PrecisionGuarantee&, const PrecisionGuarantee&) = default;
};

// Names the kernel that serves a problem.
struct KernelSku {
  Category category = Category::kShapeLayout;
  uint16_t op = 0;  // Meaningful within its category.
  Element element = Element::kF32;
  std::optional<Element> aux_element;  // A GEMM's bias, an index, or a cast's target.
  std::optional<Layout> layout;        // GEMM only.
  std::optional<Epilogue> epilogue;    // GEMM only.
  Arch arch = Arch::kX86_64;
  Backend backend = Backend::kCpu;
  PrecisionGuarantee precision_guarantee;

  friend auto operator<=>(const KernelSku&, const KernelSku&) = default;
};

SKUD_API std::string Name(Category category);
SKUD_API std::string Name(Layout layout);
SKUD_API std::string Name(Epilogue epilogue);
SKUD_API std::string Name(Arch arch);
SKUD_API std::string Name(Backend backend);
SKUD_API std::string Name(MathPrecision precision);

// For people, such as "f32 math, f32 sums, bit-stable, deterministic".
SKUD_API std::string ToString(const PrecisionGuarantee& guarantee);
SKUD_API std::string ToString(const KernelSku& sku);

// The same in every process and release.
SKUD_API uint64_t StableHash(const KernelSku& sku);

}  // namespace skud

template <>
struct std::hash<skud::KernelSku> {
  size_t operator()(const skud::KernelSku& sku) const { return skud::StableHash(sku); }
};
