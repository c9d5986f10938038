#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"
#include "kernels/quantized/quantized.h"

namespace skud {
namespace {

absl::Status CheckQuantizedOperands(const Call& call) {
  const Dims& x = call.view(0).shape;
  const Operand& codes = call.view(1);
  const Dims& scales = call.view(2).shape;
  if (codes.element != Element::kU4 && codes.element != Element::kU8 &&
      codes.element != Element::kI8)
    return Invalid("the codes are ", Name(codes.element), ", not u4, u8 or i8");
  if (x.empty() || codes.rank() != 2 || codes.shape[1] != x.back())
    return Invalid("x ", ShapeText(x), " and the codes ", ShapeText(codes.shape),
                   " are not ...xK and NxK");
  if (scales.size() != 2 || scales[0] != codes.shape[0] ||
      (x.back() > 0 && (scales[1] == 0 || x.back() % scales[1] != 0)))
    return Invalid("the scales have shape ", ShapeText(scales), ", not ", codes.shape[0],
                   " rows of a width that divides ", x.back());
  if (call.own_operands > 3 && call.view(3).shape != scales)
    return Invalid("the offsets have shape ", ShapeText(call.view(3).shape), ", not the scales' ",
                   ShapeText(scales));
  for (int slot = 2; slot < call.own_operands; ++slot) {
    if (!kLayerFloats.contains(call.view(slot).element))
      return Invalid(slot == 2 ? "the scales are " : "the offsets are ",
                     Name(call.view(slot).element), ", not one of ", kLayerFloats.description);
  }
  return absl::OkStatus();
}

Dims RowsOf(const Operand& x) {
  Dims rows;
  for (int d = x.rank() - 2; d >= 0; --d) {
    if (x.shape[d] <= 1) continue;
    if (!rows.empty() && x.strides[d] == rows.back() * rows.end()[-2]) {
      rows.end()[-2] *= x.shape[d];
    } else {
      rows.insert(rows.end(), {x.shape[d], x.strides[d]});
    }
  }
  return rows;
}

}  // namespace

absl::Status CheckQuantized(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(CheckQuantizedOperands(call));
  const Operand x = call.view(0);
  const Operand codes = call.view(1);
  const int bits = Bits(codes.element);
  const int64_t least = codes.element == Element::kI8 ? -128 : 0;
  const int64_t most = least + (1 << bits) - 1;
  SKUD_ASSIGN_OR_RETURN(const int64_t zero, reader.Integer("zero"));
  if (zero < least || zero > most)
    return Invalid("zero=", zero, " is not within ", Name(codes.element), "'s ", least, " to ",
                   most);
  Dims shape = x.shape;
  shape.back() = codes.shape[0];
  SKUD_RETURN_IF_ERROR(AddOutput(call, shape));

  const int64_t k = x.shape.back();
  const int64_t groups = k > 0 ? call.view(2).shape[1] : 0;
  Quantized product{.m = shape.back() > 0 ? Product(shape) / shape.back() : 0,
                    .n = shape.back(),
                    .groups = groups,
                    .group = k > 0 ? k / groups : 0,
                    .bits = bits,
                    .zero = zero - least,
                    .is_signed = least < 0,
                    .rounds_x = call.problem.contract.allow_i8,
                    .x = ElementAccess(call, 0),
                    .codes = ElementAccess(call, 1),
                    .first_code = bits == 4 ? codes.offset % 2 : 0,
                    .scales = ElementAccess(call, 2),
                    .output = ElementAccess(call, call.operand_count()),
                    .rows = RowsOf(x)};
  product.codes.element = Element::kU8;
  product.codes.origin = product.codes.slot_byte;
  if (call.own_operands > 3) product.offsets = ElementAccess(call, 3);
  call.extra = product;
  call.aux_element = codes.element;
  call.terms = std::max<int64_t>(k, 2);
  return CheckThen(reader, call);
}

}  // namespace skud
