#include "core/problem/contract.h"

#include <algorithm>

#include "core/problem/names.h"

namespace skud {
namespace {

absl::StatusOr<bool> ParseChoice(absl::string_view value, const char* yes, const char* no) {
  if (absl::EqualsIgnoreCase(value, yes)) return true;
  if (absl::EqualsIgnoreCase(value, no)) return false;
  return Invalid(Quoted(value), " is neither ", yes, " nor ", no);
}

MathPrecision PrecisionOf(Element element) {
  using enum Element;
  switch (element) {
    case kS4:
    case kU4:
      return MathPrecision::kInt4;
    case kBool:
    case kI8:
    case kU8:
      return MathPrecision::kInt8;
    case kI16:
      return MathPrecision::kInt16;
    case kI32:
    case kU32:
      return MathPrecision::kInt32;
    case kI64:
      return MathPrecision::kInt64;
    case kFp8E4M3:
    case kFp8E5M2:
    case kF16:
      return MathPrecision::kF16;
    case kBf16:
      return MathPrecision::kBf16;
    case kF32:
    case kC64:
      return MathPrecision::kF32;
    case kF64:
    case kC128:
      return MathPrecision::kF64;
  }
  return MathPrecision::kNone;
}

}  // namespace

const std::vector<std::string>& ContractTermNames() {
  static const std::vector<std::string> names{
      "math", "deterministic", "bit_stable", "workspace", "backend", "winograd", "batch_invariant"};
  return names;
}

absl::Status SetTerm(Contract& contract, absl::string_view name, absl::string_view value) {
  if (name == "math") {
    contract.allow_tf32 = absl::EqualsIgnoreCase(value, "tf32");
    contract.allow_i8 = absl::EqualsIgnoreCase(value, "i8");
    if (!contract.allow_tf32 && !contract.allow_i8 && !absl::EqualsIgnoreCase(value, "off"))
      return Invalid(Quoted(value), " is not tf32, i8 or off");
  } else if (name == "batch_invariant") {
    SKUD_ASSIGN_OR_RETURN(contract.batch_invariant, ParseChoice(value, "true", "false"));
  } else if (name == "deterministic") {
    SKUD_ASSIGN_OR_RETURN(contract.deterministic, ParseChoice(value, "true", "false"));
  } else if (name == "bit_stable") {
    SKUD_ASSIGN_OR_RETURN(contract.bit_stable, ParseChoice(value, "true", "false"));
  } else if (name == "winograd") {
    SKUD_ASSIGN_OR_RETURN(contract.allow_winograd, ParseChoice(value, "true", "false"));
  } else if (name == "workspace") {
    SKUD_ASSIGN_OR_RETURN(contract.workspace_bytes, ParseInteger(value));
    if (contract.workspace_bytes < 0) return Invalid(contract.workspace_bytes, " is negative");
  } else if (absl::EqualsIgnoreCase(value, "any")) {
    contract.backend.reset();
  } else {
    SKUD_ASSIGN_OR_RETURN(contract.backend, ParseName<Backend>("backend", value));
  }
  return absl::OkStatus();
}

std::vector<std::string> StatedTerms(const Contract& contract) {
  std::vector<std::string> terms;
  if (contract.allow_tf32) terms.emplace_back("math=tf32");
  if (contract.allow_i8) terms.emplace_back("math=i8");
  if (!contract.deterministic) terms.emplace_back("deterministic=false");
  if (contract.bit_stable) terms.emplace_back("bit_stable=true");
  if (contract.workspace_bytes != Contract().workspace_bytes) {
    terms.push_back(absl::StrCat("workspace=", contract.workspace_bytes));
  }
  if (contract.backend) terms.push_back(absl::StrCat("backend=", Name(*contract.backend)));
  if (contract.allow_winograd) terms.emplace_back("winograd=true");
  if (contract.batch_invariant) terms.emplace_back("batch_invariant=true");
  return terms;
}

std::optional<std::string> BrokenTerm(const Contract& contract, const KernelSku& sku,
                                      int64_t workspace_bytes) {
  const PrecisionGuarantee& guarantee = sku.precision_guarantee;
  if (contract.backend && sku.backend != *contract.backend) {
    return absl::StrCat("backend=", Name(*contract.backend));
  }
  if (!contract.allow_tf32 && guarantee.math_precision == MathPrecision::kTf32) return "math=off";
  if (!contract.allow_i8 && sku.category == Category::kQuantization &&
      guarantee.math_precision == MathPrecision::kInt8)
    return "math=off";
  if (!contract.allow_winograd && guarantee.math_precision == MathPrecision::kWinogradF32)
    return "winograd=false";
  if (contract.deterministic && !guarantee.deterministic) return "deterministic=true";
  if (contract.bit_stable && !guarantee.bit_stable_on_same_hardware) return "bit_stable=true";
  if (contract.batch_invariant && !guarantee.bit_stable_on_same_hardware)
    return "batch_invariant=true";
  if (workspace_bytes > contract.workspace_bytes) {
    return absl::StrCat("workspace=", contract.workspace_bytes);
  }
  return std::nullopt;
}

PrecisionGuarantee DeriveGuarantee(Element element, std::optional<Element> math,
                                   std::span<const Type> types) {
  PrecisionGuarantee guarantee{.math_precision = math ? PrecisionOf(*math) : MathPrecision::kNone,
                               .accumulator = math.value_or(element),
                               .bit_stable_on_same_hardware = true,
                               .deterministic = true};
  const bool has_own_order = std::ranges::count(types, Type::Semantic(SemanticKind::kPipeline)) > 0;
  for (const Type type : types) {
    if (type.is_atomic() && type.is_float()) {
      guarantee.deterministic = guarantee.bit_stable_on_same_hardware = false;
    }
    const std::optional<MatrixShape> fragment = type.value_type().matrix();
    if (!fragment) continue;
    if (fragment->role == MatrixRole::kAccumulator) {
      guarantee.accumulator = fragment->element;
      continue;
    }
    // Tensor cores read f32 operands as TF32.
    guarantee.math_precision =
        fragment->element == Element::kF32 ? MathPrecision::kTf32 : PrecisionOf(fragment->element);
    if (type.is_float() && fragment->element != Element::kF64 && !has_own_order) {
      guarantee.bit_stable_on_same_hardware = false;
    }
  }
  return guarantee;
}

}  // namespace skud
