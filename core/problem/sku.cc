#include "skud/sku.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/problem/names.h"

namespace skud {
namespace {

constexpr int kOldestSm = 75;
constexpr int kNewestSm = 999;

template <typename E>
int NumberOrZero(std::optional<E> value) {
  return value ? static_cast<int>(*value) : 0;
}

}  // namespace

std::string Name(Category category) { return NameOf(category); }
std::string Name(Layout layout) { return NameOf(layout); }
std::string Name(Epilogue epilogue) { return NameOf(epilogue); }
std::string Name(Backend backend) { return NameOf(backend); }
std::string Name(MathPrecision precision) { return NameOf(precision); }

Arch CudaArch(int major, int minor) {
  const int sm = major * 10 + minor;
  return sm == 90 ? Arch::kSm90a : static_cast<Arch>(sm * 10);
}

int SmNumber(Arch arch) { return static_cast<int>(arch) / 10; }

std::string Name(Arch arch) {
  if (arch == Arch::kX86_64) return "x86_64";
  if (arch == Arch::kAarch64) return "aarch64";
  const int number = static_cast<int>(arch);
  if (SmNumber(arch) < kOldestSm || number % 10 > 1) return absl::StrCat("unknown(", number, ")");
  return absl::StrCat("sm", SmNumber(arch), number % 10 == 1 ? "a" : "");
}

absl::StatusOr<Arch> ParseArch(absl::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "x86_64") return Arch::kX86_64;
  if (lower == "aarch64") return Arch::kAarch64;
  absl::string_view rest = lower;
  if (absl::ConsumePrefix(&rest, "sm_") || absl::ConsumePrefix(&rest, "sm")) {
    const bool specific = absl::ConsumeSuffix(&rest, "a");
    int sm = 0;
    if (absl::SimpleAtoi(rest, &sm) && sm >= kOldestSm && sm <= kNewestSm) {
      return static_cast<Arch>(sm * 10 + (specific ? 1 : 0));
    }
  }
  return Invalid("unknown arch ", Quoted(name), "; expected x86_64, aarch64, or sm75 and up");
}

std::string ToString(const PrecisionGuarantee& guarantee) {
  if (guarantee.math_precision == MathPrecision::kUnknown) return "no guarantee";
  std::string text = "exact";
  if (guarantee.math_precision != MathPrecision::kNone) {
    text = absl::StrCat(Name(guarantee.math_precision), " math, ", Name(guarantee.accumulator),
                        " sums");
  }
  absl::StrAppend(&text, guarantee.bit_stable_on_same_hardware ? ", bit-stable" : "",
                  guarantee.deterministic ? ", deterministic" : ", not deterministic",
                  guarantee.batch_invariant ? ", batch-invariant" : "");
  return text;
}

std::string ToString(const KernelSku& sku) {
  std::string text = absl::StrCat(Name(sku.category), ".", sku.op, " ", Name(sku.element));
  if (sku.aux_element) absl::StrAppend(&text, " aux=", Name(*sku.aux_element));
  if (sku.layout) absl::StrAppend(&text, " ", Name(*sku.layout));
  if (sku.epilogue) absl::StrAppend(&text, " ", Name(*sku.epilogue));
  return absl::StrCat(text, " ", Name(sku.arch), " ", Name(sku.backend), " (",
                      ToString(sku.precision_guarantee), ")");
}

uint64_t StableHash(const KernelSku& sku) {
  // Numbers, not names: a release that cannot name a value must still hash it alike.
  const PrecisionGuarantee& guarantee = sku.precision_guarantee;
  std::string numbers;
  for (const int field :
       {static_cast<int>(sku.category), static_cast<int>(sku.op), static_cast<int>(sku.element),
        NumberOrZero(sku.aux_element), NumberOrZero(sku.layout), NumberOrZero(sku.epilogue),
        static_cast<int>(sku.arch), static_cast<int>(sku.backend),
        static_cast<int>(guarantee.math_precision), static_cast<int>(guarantee.accumulator),
        static_cast<int>(guarantee.bit_stable_on_same_hardware),
        static_cast<int>(guarantee.deterministic)}) {
    absl::StrAppend(&numbers, field, ",");
  }
  return Hash64(guarantee.batch_invariant ? numbers + "1," : numbers);
}

}  // namespace skud
