#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "skud/plan_source.h"
#include "skud/sku.h"

namespace skud {

// kNames<E>[n - 1] spells the enumerator numbered n.
template <typename E>
inline constexpr std::array<const char*, 0> kNames{};

template <>
inline constexpr std::array kNames<Element>{"bool", "s4",  "u4",  "i8",      "u8",      "i16",
                                            "i32",  "u32", "i64", "fp8e4m3", "fp8e5m2", "f16",
                                            "bf16", "f32", "f64", "c64",     "c128"};
template <>
inline constexpr std::array kNames<Category>{"shape_layout",
                                             "ternary_elementwise",
                                             "unary_elementwise",
                                             "binary_elementwise",
                                             "gated_activation",
                                             "reduction",
                                             "softmax",
                                             "normalization",
                                             "scan",
                                             "indexing",
                                             "embedding",
                                             "gemm",
                                             "fused",
                                             "user",
                                             "convolution",
                                             "pooling",
                                             "attention",
                                             "quantization",
                                             "function"};
template <>
inline constexpr std::array kNames<Layout>{"rrr", "rcr"};
template <>
inline constexpr std::array kNames<Epilogue>{"identity", "bias", "bias_relu", "bias_gelu",
                                             "bias_silu"};
template <>
inline constexpr std::array kNames<Backend>{"bespoke", "cublas", "cpu", "caller"};
template <>
inline constexpr std::array kNames<MathPrecision>{"none", "f16",          "bf16",   "tf32", "f32",
                                                  "f64",  "i4",           "i8",     "i16",  "i32",
                                                  "i64",  "winograd_f32", "unknown"};
template <>
inline constexpr std::array kNames<PlanSource>{"default", "tuned", "cache", "fleet", "pinned"};
template <>
inline constexpr std::array kNames<OnMiss>{"default", "wait", "fail"};

template <typename E>
bool IsKnown(E value) {
  return static_cast<size_t>(value) - 1 < kNames<E>.size();
}

template <typename E>
std::string NameOf(E value) {
  if (!IsKnown(value)) return absl::StrCat("unknown(", static_cast<int>(value), ")");
  return kNames<E>[static_cast<size_t>(value) - 1];
}

// Reads a name in any letter case. `what` is the noun for the error message.
template <typename E>
absl::StatusOr<E> ParseName(absl::string_view what, absl::string_view name) {
  for (size_t i = 0; i < kNames<E>.size(); ++i) {
    if (absl::EqualsIgnoreCase(name, kNames<E>[i])) return static_cast<E>(i + 1);
  }
  return UnknownName(what, name, {kNames<E>.begin(), kNames<E>.end()});
}

// Also reads PyTorch's spellings, such as "bfloat16".
absl::StatusOr<Element> ParseElement(absl::string_view name);

absl::StatusOr<Arch> ParseArch(absl::string_view name);

// The architecture that skud compiles for on a GPU of this compute capability.
Arch CudaArch(int major, int minor);

// 90 for sm90a, and 0 for a host's.
int SmNumber(Arch arch);

}  // namespace skud
