#include "kernels/op/op.h"

#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"

namespace skud {
namespace {

absl::Status CheckOperandCount(const Call& call) {
  const Signature& signature = call.op->signature;
  const int least = signature.least_operands();
  const int most = signature.most_operands();
  if (call.operand_count() >= least && call.operand_count() <= most) return absl::OkStatus();
  return Invalid("takes ", least, most > least ? absl::StrCat(" to ", most) : "",
                 most == 1 ? " operand" : " operands", ", not ", call.operand_count(), " (",
                 call.op->name, " ", signature.usage(), ")");
}

// The call's element is that of its first operand that is no index or condition.
absl::Status CheckElements(Call& call) {
  const Op& op = *call.op;
  std::optional<int> first;
  for (int i = 0; i < call.operand_count(); ++i) {
    if (op.signature.RoleOf(i) == Signature::Role::kOwnElement) continue;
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

absl::Status CheckCall(Call& call) {
  SKUD_RETURN_IF_ERROR(CheckOperandCount(call));
  for (const Operand& operand : call.problem.operands) call.tensors.push_back({operand});
  SKUD_RETURN_IF_ERROR(CheckElements(call));
  AttributeReader reader(call.op->signature, call.problem.attributes);
  SKUD_RETURN_IF_ERROR(call.op->check(reader, call));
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
