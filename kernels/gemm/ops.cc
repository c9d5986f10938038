#include <cmath>

#include "core/problem/names.h"
#include "kernels/gemm/gemm.h"
#include "kernels/map/elementwise.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"
#include "kernels/op/sum.h"

namespace skud {
namespace {

int64_t BatchOf(const Operand& matrix) { return matrix.rank() == 3 ? matrix.shape[0] : 1; }

double Activate(Epilogue epilogue, double x) {
  switch (epilogue) {
    case Epilogue::kBiasRelu:
      return x < 0 ? 0 : x;
    case Epilogue::kBiasGelu:
      return GeluTanh(x);
    case Epilogue::kBiasSilu:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

absl::Status CheckGemm(AttributeReader& reader, Call& call) {
  const Operand a = call.view(0);
  const Operand b = call.view(1);
  const auto mismatch = [&](const char* why) {
    return Invalid("shapes ", ShapeText(a.shape), " and ", ShapeText(b.shape), why);
  };
  if (a.rank() < 2 || a.rank() > 3 || b.rank() < 2 || b.rank() > 3)
    return mismatch(" are not both of rank 2 or 3");
  call.terms = a.shape.back();
  if (b.shape[b.rank() - 2] != call.terms) return mismatch(" differ in K");
  if (BatchOf(a) != BatchOf(b) && BatchOf(a) != 1 && BatchOf(b) != 1)
    return mismatch(" differ in their batch");

  SKUD_ASSIGN_OR_RETURN(const std::string name, reader.Text("epilogue"));
  SKUD_ASSIGN_OR_RETURN(call.epilogue, ParseName<Epilogue>("epilogue", name));
  const bool has_bias = call.own_operands == 3;
  if (StatesThen(call) && (has_bias || call.epilogue != Epilogue::kIdentity))
    return Invalid(
        "then= does not go with epilogue= or its bias; name the bias with in=, as in in=b "
        "then=y+b");
  if (has_bias == (call.epilogue == Epilogue::kIdentity))
    return Invalid("epilogue=", name, has_bias ? " takes no bias" : " needs a bias");
  if (has_bias && call.view(2).shape != Dims{b.shape.back()}) {
    return Invalid("the bias has shape ", ShapeText(call.view(2).shape), ", not ", b.shape.back());
  }
  if (has_bias) call.aux_element = call.element;
  call.layout = b.strides[b.rank() - 2] == 1 && b.strides.back() != 1 ? Layout::kRcr : Layout::kRrr;

  Dims shape{a.shape[a.rank() - 2], b.shape.back()};
  if (a.rank() == 3 || b.rank() == 3)
    shape.insert(shape.begin(), BatchOf(a) == 1 ? BatchOf(b) : BatchOf(a));
  SKUD_RETURN_IF_ERROR(AddOutput(call, shape));
  SKUD_RETURN_IF_ERROR(CheckThen(reader, call));
  if (!has_bias) return absl::OkStatus();
  static constexpr std::array kChains{"y+b", "relu(y+b)", "gelu_tanh(y+b)", "silu(y+b)"};
  return SetThen(call, 2, "b", "",
                 kChains[static_cast<int>(call.epilogue.value_or(Epilogue::kBias)) -
                         static_cast<int>(Epilogue::kBias)]);
}

Expected GemmReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Operand& a = call.view(0);
  const Operand& b = call.view(1);
  const auto start = [&](const Operand& matrix, int64_t row, int64_t column) {
    return matrix.PositionOf(matrix.rank() == 3 ? Dims{at[0] % BatchOf(matrix), row, column}
                                                : Dims{row, column});
  };
  const int64_t a_start = start(a, at[at.size() - 2], 0);
  const int64_t b_start = start(b, 0, at.back());
  Sum sum(call.element);
  for (int64_t k = 0; k < call.terms; ++k) {
    sum.Add(read.number(0, a_start + k * a.strides.back()) *
            read.number(1, b_start + k * b.strides[b.rank() - 2]));
  }
  if (StatesThen(call)) return ThroughThen(call, sum.UnbatchedResult(), at, read);
  if (call.operand_count() == 3) sum.Add(Decode(call.element, read(2, {at.back()})));
  const Expected linear = sum.UnbatchedResult();
  return {.value = Activate(call.epilogue.value_or(Epilogue::kIdentity), linear.value.value_or(0)),
          .magnitude = linear.magnitude};
}

}  // namespace

std::vector<Op> GemmOps() {
  return {{"gemm",
           Category::kGemm,
           0,
           {{{"a"}, {"b"}, {"bias", Signature::Role::kOptional}},
            WithThen({attribute::OneOf("epilogue", kNames<Epilogue>)})},
           kFloats,
           "epilogue(a @ b + bias). Either matrix may have a leading batch. `bias_gelu` is the "
           "tanh form.",
           CheckGemm,
           GemmReference,
           LowerGemm}};
}

}  // namespace skud
