#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/base/text.h"
#include "kernels/attention/attention.h"
#include "kernels/op/attribute_reader.h"

namespace skud {
namespace {

absl::Status CheckShapesAgree(const Dims& q, const Dims& k, const Dims& v) {
  const auto mismatch = [&](const auto&... why) {
    return Invalid("q ", ShapeText(q), ", k ", ShapeText(k), " and v ", ShapeText(v), why...);
  };
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) return mismatch(" are not all of rank 4");
  if (q[0] != k[0] || q[0] != v[0]) return mismatch(" differ in their batch");
  if (k[1] != v[1] || k[2] != v[2])
    return mismatch(": k and v differ in their heads or their length");
  if (q[3] != k[3]) return mismatch(": q and k differ in their last dim");
  if (q[1] > 0 && (k[1] == 0 || q[1] % k[1] != 0))
    return mismatch(": ", k[1], " key heads do not divide ", q[1], " heads");
  return absl::OkStatus();
}

absl::Status CheckMask(const Call& call, int slot, Attention& attention) {
  const Operand& mask = call.view(slot);
  const Dims whole{attention.batch, attention.heads, attention.queries, attention.keys};
  if (mask.element != Element::kBool && mask.element != call.element)
    return Invalid("the mask is ", Name(mask.element), ", not bool or ", Name(call.element));
  if (!std::ranges::equal(mask.shape, whole,
                          [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; }))
    return Invalid("the mask has shape ", ShapeText(mask.shape), ", which does not broadcast to ",
                   ShapeText(whole));
  attention.mask = ElementAccess(call, slot);
  return absl::OkStatus();
}

absl::Status CheckLengths(Call& call, int slot, Attention& attention) {
  const Operand& lengths = call.view(slot);
  if (lengths.element != Element::kI32 || lengths.shape != Dims{attention.batch})
    return Invalid(
        "operand ", slot, " is ", Name(lengths.element), " of shape ", ShapeText(lengths.shape),
        "; after v may come a mask of rank 4, and then lengths of i32 and shape ", attention.batch);
  call.tensors[slot].index_limit = attention.keys + 1;
  attention.lengths = ElementAccess(call, slot);
  return absl::OkStatus();
}

absl::Status ReadAttentionAttributes(const AttributeReader& reader, const Call& call,
                                     Attention& attention) {
  SKUD_ASSIGN_OR_RETURN(const std::string causal, reader.Text("causal"));
  const std::vector<std::string> kinds{"none", "start", "end"};
  const auto kind = std::ranges::find(kinds, causal);
  if (kind == kinds.end()) return Invalid("causal is ", Quoted(causal), ", not none, start or end");
  attention.causal = static_cast<Attention::Causal>(kind - kinds.begin());
  SKUD_ASSIGN_OR_RETURN(const std::string order, reader.Text("order"));
  if (order != "bhle" && order != "blhe")
    return Invalid("order is ", Quoted(order), ", not bhle or blhe");
  attention.has_heads_last = order == "blhe";
  attention.scale =
      static_cast<float>(1 / std::sqrt(std::max<double>(static_cast<double>(attention.depth), 1)));
  if (!call.problem.attributes.contains("scale")) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(const Number scale, reader.Scalar("scale", Element::kF32));
  attention.scale = static_cast<float>(scale);
  return std::isfinite(attention.scale) ? absl::OkStatus() : Invalid("scale is not finite");
}

}  // namespace

absl::Status CheckAttention(AttributeReader& reader, Call& call) {
  const Dims q = call.view(0).shape;
  const Dims v = call.view(2).shape;
  SKUD_RETURN_IF_ERROR(CheckShapesAgree(q, call.view(1).shape, v));
  Attention attention{q[0],
                      q[1],
                      v[1],
                      q[2],
                      v[2],
                      q[3],
                      v[3],
                      ElementAccess(call, 0),
                      ElementAccess(call, 1),
                      ElementAccess(call, 2)};
  int slot = 3;
  if (slot < call.operand_count() && call.view(slot).rank() == 4)
    SKUD_RETURN_IF_ERROR(CheckMask(call, slot++, attention));
  if (slot < call.operand_count()) SKUD_RETURN_IF_ERROR(CheckLengths(call, slot++, attention));
  if (slot < call.operand_count()) return Invalid("the mask must come before lengths");
  SKUD_RETURN_IF_ERROR(ReadAttentionAttributes(reader, call, attention));

  SKUD_RETURN_IF_ERROR(AddOutput(call, attention.has_heads_last ? Dims{q[0], q[2], q[1], v[3]}
                                                                : Dims{q[0], q[1], q[2], v[3]}));
  attention.output = ElementAccess(call, call.operand_count());
  if (attention.has_heads_last) std::swap(attention.output.strides[1], attention.output.strides[2]);
  call.terms = static_cast<int64_t>(
      std::clamp(CountOf({attention.keys, std::max<int64_t>(attention.depth, 1)}), 2.0, 0x1p60));
  call.extra = attention;
  return absl::OkStatus();
}

}  // namespace skud
