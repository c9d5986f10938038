#include "kernels/op/op.h"

#include <algorithm>

#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"

namespace skud {
namespace {

absl::Status CheckOperandCount(Call& call) {
  const Signature& signature = call.op->signature;
  const auto names = call.problem.attributes.find("in");
  const bool has_names =
      signature.takes_then() && names != call.problem.attributes.end() && !names->second.empty();
  const auto named = has_names ? 1 + static_cast<int>(std::ranges::count(names->second, ',')) : 0;
  call.own_operands = call.operand_count() - named;
  const int least = signature.least_operands();
  const int most = signature.most_operands();
  if (call.own_operands >= least && call.own_operands <= most) return absl::OkStatus();
  return Invalid("takes ", least, most > least ? absl::StrCat(" to ", most) : "",
                 most == 1 ? " operand" : " operands",
                 has_names ? " before those that in= names" : "", ", not ",
                 std::max(call.own_operands, 0), " (", call.op->name, " ", signature.usage(), ")");
}

// The call's element is that of its first operand that is no index or condition.
absl::Status CheckElements(Call& call) {
  const Op& op = *call.op;
  std::optional<int> first;
  for (int i = 0; i < call.own_operands; ++i) {
    const Signature::Role role = op.signature.RoleOf(i);
    if (role == Signature::Role::kOwnElement || role == Signature::Role::kOptionalOwnElement)
      continue;
    const Element element = call.view(i).element;
    if (first && !op.signature.mixes_elements && element != call.element) {
      return Invalid("operand ", i, " is ", Name(element), " but operand ", *first, " is ",
                     Name(call.element), "; elements are never promoted");
    }
    if (!op.elements.contains(element))
      return Invalid("does not take ", Name(element), ", only ", op.elements.description);
    if (first) continue;
    first = i;
    call.element = element;
  }
  return absl::OkStatus();
}

absl::Status MarkConstants(const AttributeReader& reader, Call& call) {
  if (!call.problem.attributes.contains("const")) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(const Dims places, reader.Integers("const"));
  for (const int64_t place : places) {
    if (place < 0 || place >= call.operand_count())
      return Invalid("const: there is no operand ", place, "; they are counted from 0");
    if (call.tensors[place].written) return Invalid("const: operand ", place, " is written");
    call.tensors[place].is_constant = true;
  }
  return absl::OkStatus();
}

absl::Status CheckCall(Call& call) {
  SKUD_RETURN_IF_ERROR(CheckOperandCount(call));
  for (const Operand& operand : call.problem.operands) call.tensors.push_back({operand});
  SKUD_RETURN_IF_ERROR(CheckElements(call));
  AttributeReader reader(call.op->signature, call.problem.attributes);
  SKUD_RETURN_IF_ERROR(call.op->check(reader, call));
  SKUD_RETURN_IF_ERROR(MarkConstants(reader, call));
  return reader.CheckAllKnown();
}

}  // namespace

absl::StatusOr<Call> CheckProblem(std::shared_ptr<const Op> op, Problem problem) {
  Call call{.op = std::move(op), .problem = std::move(problem)};
  SKUD_RETURN_IF_ERROR(InContext(call.op->name, CheckCall(call)));
  return call;
}

Element MathElement(Element element) {
  return IsFloat(element) && Bits(element) < 32 ? Element::kF32 : element;
}

}  // namespace skud
