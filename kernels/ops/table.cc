#include <algorithm>
#include <cmath>

#include "core/status.h"
#include "core/text.h"
#include "kernels/lowering/lower.h"
#include "kernels/ops/attribute_reader.h"
#include "kernels/ops/element_sets.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/fused.h"
#include "kernels/ops/gemm.h"
#include "kernels/ops/indexing.h"
#include "kernels/ops/layout.h"
#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/ternary.h"
#include "kernels/user/user_op.h"

namespace skud {
namespace {

constexpr Category kLayout = Category::kShapeLayout;
constexpr Category kTernary = Category::kTernaryElementwise;

// clang-format off
constexpr Op kOps[] = {
    {"pad", kLayout, 0, "x pad=BEFORE,AFTER,... [mode=constant|reflect|replicate|circular] [value=0]",
     kBytes, 1, 1, kNoAux, CheckPad, PadReference, LowerPad},
    {"concat", kLayout, 1, "x... dim=D",
     kBytes, 1, kMaxOperands, kNoAux, CheckConcat, ConcatReference, LowerConcat},
    {"permute", kLayout, 2, "x dims=D,...",
     kBytes, 1, 1, kNoAux, CheckPermute, PermuteReference, LowerPermute},
    {"repeat", kLayout, 3, "x repeats=N,...",
     kBytes, 1, 1, kNoAux, CheckRepeat, RepeatReference, LowerRepeat},
    {"flip", kLayout, 4, "x dims=D,...",
     kBytes, 1, 1, kNoAux, CheckFlip, FlipReference, LowerFlip},
    {"roll", kLayout, 5, "x shifts=N,... [dims=D,...]",
     kBytes, 1, 1, kNoAux, CheckRoll, RollReference, LowerRoll},
    {"meshgrid", kLayout, 6, "x... [indexing=ij|xy]",
     kBytes, 1, kMaxRank, kNoAux, CheckMeshgrid, MeshgridReference, LowerMeshgrid},
    {"fill", kLayout, 7, "x value=V",
     kBytes, 1, 1, kNoAux, CheckFill, FillReference, LowerFill},
    {"write_slice", kLayout, 8, "dest source starts=N,...",
     kBytes, 2, 2, kNoAux, CheckWriteSlice, WriteSliceReference, LowerWriteSlice},
    {"contiguize", kLayout, 9, "x",
     kAny, 1, 1, kNoAux, CheckContiguize, ContiguizeReference, LowerContiguize},
    {"triu", kLayout, 10, "x [diagonal=0]",
     kBytes, 1, 1, kNoAux, CheckTriangle, TriuReference, LowerTriu},
    {"tril", kLayout, 11, "x [diagonal=0]",
     kBytes, 1, 1, kNoAux, CheckTriangle, TrilReference, LowerTril},

    {"clamp", kTernary, 0, "x lo hi",
     kNumbers, 3, 3, kNoAux, CheckBroadcast, ClampReference, LowerElementwise<Function::kClamp>},
    {"fma", kTernary, 1, "a b c",
     kNumbers, 3, 3, kNoAux, CheckBroadcast, FmaReference, LowerElementwise<Function::kFma>},
    {"addcmul", kTernary, 2, "x a b [value=1]",
     kNumbers, 3, 3, kNoAux, CheckScaled, AddcmulReference, LowerElementwise<Function::kAddcmul>},
    {"addcdiv", kTernary, 3, "x a b [value=1]",
     kFloats, 3, 3, kNoAux, CheckScaled, AddcdivReference, LowerElementwise<Function::kAddcdiv>},
    {"where", kTernary, 4, "cond a b",
     kBytes, 3, 3, 0, CheckWhere, WhereReference, LowerElementwise<Function::kWhere>},

    {"sum", Category::kReduction, 0, "x [dims=D,...]",
     kNumbers, 1, 1, kNoAux, CheckSum, SumReference, LowerRows<Fold::kSum>},
    {"mean", Category::kReduction, 1, "x [dims=D,...]",
     kFloats, 1, 1, kNoAux, CheckSum, MeanReference, LowerRows<Fold::kMean>},
    {"max", Category::kReduction, 2, "x [dims=D,...]",
     kNumbers, 1, 1, kNoAux, CheckExtreme, MaxReference, LowerRows<Fold::kMax>},
    {"min", Category::kReduction, 3, "x [dims=D,...]",
     kNumbers, 1, 1, kNoAux, CheckExtreme, MinReference, LowerRows<Fold::kMin>},
    {"argmax", Category::kReduction, 8, "x dim=D",
     kNumbers, 1, 1, kNoAux, CheckPlace, ArgmaxReference, LowerRows<Fold::kArgmax>},
    {"argmin", Category::kReduction, 9, "x dim=D",
     kNumbers, 1, 1, kNoAux, CheckPlace, ArgminReference, LowerRows<Fold::kArgmin>},
    {"logsumexp", Category::kReduction, 12, "x [dims=D,...]",
     kFloats, 1, 1, kNoAux, CheckSum, LogsumexpReference, LowerRows<Fold::kLogsumexp>},
    {"softmax", Category::kSoftmax, 0, "x dim=D",
     kFloats, 1, 1, kNoAux, CheckAlongDim, SoftmaxReference, LowerRows<Fold::kSoftmax>},
    {"log_softmax", Category::kSoftmax, 1, "x dim=D",
     kFloats, 1, 1, kNoAux, CheckAlongDim, LogSoftmaxReference, LowerRows<Fold::kLogSoftmax>},
    {"rms_norm", Category::kNormalization, 0, "x weight [eps=1e-5]",
     kFloats, 2, 2, kNoAux, CheckNorm, RmsNormReference, LowerRows<Fold::kRmsNorm>},
    {"layer_norm", Category::kNormalization, 1, "x weight bias [eps=1e-5]",
     kFloats, 3, 3, kNoAux, CheckNorm, LayerNormReference, LowerRows<Fold::kLayerNorm>},
    {"cumsum", Category::kScan, 0, "x dim=D",
     kNumbers, 1, 1, kNoAux, CheckAlongDim, CumsumReference, LowerRows<Fold::kCumsum>},

    {"gather", Category::kIndexing, 0, "x index dim=D",
     kBytes, 2, 2, 1, CheckGather, GatherReference, LowerGather},
    {"index_select", Category::kIndexing, 3, "x index dim=D",
     kBytes, 2, 2, 1, CheckIndexSelect, IndexSelectReference, LowerIndexSelect},
    {"index_add", Category::kIndexing, 10, "x index source dim=D",
     kNumbers, 3, 3, 1, CheckIndexAdd, IndexAddReference, LowerIndexAdd},
    {"embedding", Category::kEmbedding, 0, "table index",
     kBytes, 2, 2, 1, CheckEmbedding, EmbeddingReference, LowerEmbedding},

    {"gemm", Category::kGemm, 0, "a b [bias epilogue=bias|bias_relu|bias_gelu|bias_silu]",
     kFloats, 2, 3, kNoAux, CheckGemm, GemmReference, LowerGemm},

    {"fused", Category::kFused, 0, "x... in=NAME,... [let=NAME=EXPRESSION,...] out=EXPRESSION,... [dim=-1]",
     kReals, 1, kMaxChainOperands, kAllAux, CheckFused, FusedReference, LowerFused},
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
  const int main = op.aux_operand == 0 ? 1 : 0;
  call.element = call.view(main).element;
  for (int i = main; i < call.operand_count(); ++i) {
    const Element element = call.view(i).element;
    if (i == main || op.aux_operand == kAllAux) {
      if (op.elements.contains(element)) continue;
      return Invalid("does not take ", Name(element), ", only ", op.elements.description);
    }
    if (i != op.aux_operand && element != call.element) {
      return Invalid("operand ", i, " is ", Name(element), " but operand ", main, " is ",
                     Name(call.element), "; elements are never promoted");
    }
  }
  AttributeReader reader(call.problem.attributes);
  SKUD_RETURN_IF_ERROR(op.check(reader, call));
  return reader.CheckAllRead();
}

}  // namespace

std::span<const Op> AllOps() {
  static const std::vector<Op> all = [] {
    std::vector<Op> ops(std::begin(kOps), std::end(kOps));
    ops.insert(ops.end(), ElementwiseOps().begin(), ElementwiseOps().end());
    std::ranges::sort(ops, {}, [](const Op& op) { return std::pair(op.category, op.number); });
    return ops;
  }();
  return all;
}

absl::StatusOr<const Op*> FindOp(absl::string_view name) {
  for (const Op& op : AllOps()) {
    if (name == op.name) return &op;
  }
  // What NumPy and PyTorch call them.
  static constexpr std::pair<const char*, const char*> kKin[] = {
      {"matmul", "gemm"},       {"mm", "gemm"},
      {"bmm", "gemm"},          {"addmm", "gemm"},
      {"linear", "gemm"},       {"dot", "gemm"},
      {"transpose", "permute"}, {"contiguous", "contiguize"},
      {"copy", "contiguize"},   {"concatenate", "concat"},
      {"stack", "concat"},      {"tile", "repeat"},
      {"clip", "clamp"},        {"to", "cast"},
      {"astype", "cast"},       {"amax", "max"},
      {"amin", "min"},          {"multiply", "mul"},
      {"subtract", "sub"},      {"divide", "div"},
      {"swish", "silu"},        {"take", "index_select"}};
  for (const auto& [theirs, ours] : kKin) {
    if (name == theirs) return Invalid("unknown op ", Quoted(name), "; did you mean ", ours, "?");
  }
  std::vector<std::string> names;
  for (const Op& op : AllOps()) names.emplace_back(op.name);
  return UnknownName("op", name, names, "skuctl ops");
}

absl::StatusOr<Call> CheckProblem(Problem problem, std::shared_ptr<const UserOp> user) {
  SKUD_ASSIGN_OR_RETURN(const Op* op, user != nullptr ? &user->op : FindOp(problem.op));
  Call call{.op = op, .problem = std::move(problem), .user = std::move(user)};
  SKUD_RETURN_IF_ERROR(InContext(op->name, Check(call)));
  return call;
}

ElementBits Wrapped(Element element, __int128_t value) {
  return {static_cast<uint64_t>(value) & (~uint64_t{0} >> (64 - Bits(element))), 0};
}

double FiniteMagnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

Element MathElement(Element element) {
  return IsFloat(element) && Bits(element) < 32 ? Element::kF32 : element;
}

}  // namespace skud
