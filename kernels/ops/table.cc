#include <algorithm>

#include "core/status.h"
#include "core/text.h"
#include "kernels/lowering/lower.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/layout.h"
#include "kernels/ops/op.h"
#include "kernels/ops/ternary.h"

namespace skud {
namespace {

bool IsArithmeticFloat(Element e) { return IsFloat(e) && Bits(e) >= 16; }

constexpr ElementSet kAny{"any element", [](Element) { return true; }};
constexpr ElementSet kBytes{"8 bits or more", [](Element e) { return Bits(e) >= 8; }};
constexpr ElementSet kFloats{"f16 bf16 f32 f64", IsArithmeticFloat};
constexpr ElementSet kNumbers{
    "f16 bf16 f32 f64 i32 i64",
    [](Element e) { return IsArithmeticFloat(e) || e == Element::kI32 || e == Element::kI64; }};

constexpr Category kLayout = Category::kShapeLayout;
constexpr Category kTernary = Category::kTernaryElementwise;

// clang-format off
constexpr Op kOps[] = {
    {"pad", kLayout, 0, "x pad=BEFORE,AFTER,... [mode=constant|reflect|replicate|circular] [value=0]",
     kBytes, 1, 1, 0, CheckPad, PadReference, LowerPad},
    {"concat", kLayout, 1, "x... dim=D",
     kBytes, 1, kMaxOperands, 0, CheckConcat, ConcatReference, LowerConcat},
    {"permute", kLayout, 2, "x dims=D,...",
     kBytes, 1, 1, 0, CheckPermute, PermuteReference, LowerPermute},
    {"repeat", kLayout, 3, "x repeats=N,...",
     kBytes, 1, 1, 0, CheckRepeat, RepeatReference, LowerRepeat},
    {"flip", kLayout, 4, "x dims=D,...",
     kBytes, 1, 1, 0, CheckFlip, FlipReference, LowerFlip},
    {"roll", kLayout, 5, "x shifts=N,... [dims=D,...]",
     kBytes, 1, 1, 0, CheckRoll, RollReference, LowerRoll},
    {"meshgrid", kLayout, 6, "x... [indexing=ij|xy]",
     kBytes, 1, kMaxRank, 0, CheckMeshgrid, MeshgridReference, LowerMeshgrid},
    {"fill", kLayout, 7, "x value=V",
     kBytes, 1, 1, 0, CheckFill, FillReference, LowerFill},
    {"write_slice", kLayout, 8, "dest source starts=N,...",
     kBytes, 2, 2, 0, CheckWriteSlice, WriteSliceReference, LowerWriteSlice},
    {"contiguize", kLayout, 9, "x",
     kAny, 1, 1, 0, CheckContiguize, ContiguizeReference, LowerContiguize},
    {"triu", kLayout, 10, "x [diagonal=0]",
     kBytes, 1, 1, 0, CheckTriangle, TriuReference, LowerTriu},
    {"tril", kLayout, 11, "x [diagonal=0]",
     kBytes, 1, 1, 0, CheckTriangle, TrilReference, LowerTril},

    {"clamp", kTernary, 0, "x lo hi",
     kNumbers, 3, 3, 0, CheckBroadcast, ClampReference, LowerElementwise<Function::kClamp>},
    {"fma", kTernary, 1, "a b c",
     kNumbers, 3, 3, 0, CheckBroadcast, FmaReference, LowerElementwise<Function::kFma>},
    {"addcmul", kTernary, 2, "x a b [value=1]",
     kNumbers, 3, 3, 0, CheckScaled, AddcmulReference, LowerElementwise<Function::kAddcmul>},
    {"addcdiv", kTernary, 3, "x a b [value=1]",
     kFloats, 3, 3, 0, CheckScaled, AddcdivReference, LowerElementwise<Function::kAddcdiv>},
    {"where", kTernary, 4, "cond a b",
     kBytes, 3, 3, 1, CheckWhere, WhereReference, LowerElementwise<Function::kWhere>},
};
// clang-format on

absl::Status Check(Call& call) {
  const Op& op = *call.op;
  if (call.operand_count() < op.min_operands || call.operand_count() > op.max_operands) {
    return Invalid("takes ", op.min_operands,
                   op.max_operands > op.min_operands ? absl::StrCat(" to ", op.max_operands) : "",
                   op.max_operands == 1 ? " operand" : " operands", ", not ", call.operand_count(),
                   " (", op.name, " ", op.usage, ")");
  }
  for (const Operand& operand : call.problem.operands) call.tensors.push_back({operand});
  call.element = call.view(op.main_operand).element;
  if (!op.elements.contains(call.element)) {
    return Invalid("does not take ", Name(call.element), ", only ", op.elements.description);
  }
  for (int i = op.main_operand; i < call.operand_count(); ++i) {
    if (call.view(i).element != call.element) {
      return Invalid("operand ", i, " is ", Name(call.view(i).element), " but operand ",
                     op.main_operand, " is ", Name(call.element), "; elements are never promoted");
    }
  }
  AttributeReader reader(call.problem.attributes);
  SKUD_RETURN_IF_ERROR(op.check(reader, call));
  return reader.CheckAllRead();
}

}  // namespace

std::span<const Op> AllOps() { return kOps; }

absl::StatusOr<const Op*> FindOp(absl::string_view name) {
  const auto* const found =
      std::ranges::find_if(kOps, [&](const Op& op) { return name == op.name; });
  if (found != std::end(kOps)) return found;
  std::vector<std::string> names;
  for (const Op& op : kOps) names.emplace_back(op.name);
  return UnknownName("op", name, names);
}

absl::StatusOr<Call> CheckProblem(Problem problem) {
  SKUD_ASSIGN_OR_RETURN(const Op* op, FindOp(problem.op));
  Call call{.op = op, .problem = std::move(problem)};
  SKUD_RETURN_IF_ERROR(InContext(op->name, Check(call)));
  return call;
}

Element MathElement(Element element) {
  return IsFloat(element) && Bits(element) < 32 ? Element::kF32 : element;
}

}  // namespace skud
