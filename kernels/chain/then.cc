#include "kernels/chain/then.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "kernels/chain/list.h"
#include "kernels/chain/terms.h"
#include "kernels/map/elementwise.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

namespace skud {
namespace {

// The operand of the product's call that is operand 1 of its chain.
int FirstOperandOf(const Call& call) {
  return call.operand_count() - (call.then->operand_count() - 1);
}

// Leaves three outer dims, of which as few as can be are longer than 1. False if more would be.
bool MergeRows(Chain& chain, const Dims& shape) {
  std::vector<size_t> kept;  // The innermost dim of each, innermost first.
  Dims extents;
  for (size_t d = shape.size() - 1; d-- > 0;) {
    if (shape[d] == 1) continue;
    const auto continues = [&](const Chain::Tensor& tensor) {
      return tensor.is_written() ||
             tensor.access.strides[d] == tensor.access.strides[kept.back()] * extents.back();
    };
    if (!kept.empty() && std::ranges::all_of(chain.tensors, continues)) {
      extents.back() *= shape[d];
    } else {
      kept.push_back(d);
      extents.push_back(shape[d]);
    }
  }
  if (kept.size() > 3) return false;
  for (Chain::Tensor& tensor : chain.tensors) {
    Dims strides{0, 0, 0, tensor.access.strides.back()};
    for (size_t i = 0; i < kept.size(); ++i) strides[2 - i] = tensor.access.strides[kept[i]];
    tensor.access.strides = std::move(strides);
  }
  extents.resize(3, 1);
  chain.outer.assign(extents.rbegin(), extents.rend());
  return true;
}

}  // namespace

std::string Then::structure() const {
  return is_identity() ? "" : absl::StrCat(" then ", chain.digest(), is_flat() ? "" : " nested");
}

std::vector<Signature::Attribute> WithThen(std::vector<Signature::Attribute> attributes) {
  constexpr Signature::Type kText = Signature::Type::kText;
  attributes.insert(attributes.end(), {{"then", kText, "EXPRESSION", ""},
                                       {"in", kText, "NAME,...", ""},
                                       {"let", kText, "NAME=EXPRESSION,...", ""}});
  return attributes;
}

bool StatesThen(const Call& call) { return call.problem.attributes.contains("then"); }

absl::Status CheckThen(const AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const std::string expression, reader.Text("then"));
  SKUD_ASSIGN_OR_RETURN(const std::string names, reader.Text("in"));
  SKUD_ASSIGN_OR_RETURN(const std::string let, reader.Text("let"));
  if (StatesThen(call)) return SetThen(call, call.own_operands, names, let, expression);
  return names.empty() && let.empty() ? absl::OkStatus()
                                      : Invalid(names.empty() ? "let=" : "in=", " needs a then=");
}

absl::Status SetThen(Call& call, int first, const std::string& names, const std::string& let,
                     const std::string& expression) {
  Operand product = call.tensors.back().view;
  product.element = MathElement(product.element);
  Call chain{.problem = {.operands = {product}}, .element = product.element};
  if (call.operand_count() - first >= kMaxChainOperands)
    return Invalid("in= has more than the limit of ", kMaxChainOperands - 1, " names");
  for (int i = first; i < call.operand_count(); ++i) {
    chain.problem.operands.push_back(call.view(i));
    if (!kReals.contains(call.view(i).element))
      return Invalid("then= does not take ", Name(call.view(i).element), ", only ",
                     kReals.description);
    if (BroadcastShape(chain).value_or(Dims{}) != product.shape)
      return Invalid("operand ", i, " has shape ", ShapeText(call.view(i).shape),
                     ", which does not broadcast to the product's ", ShapeText(product.shape));
  }
  for (const Operand& operand : chain.problem.operands) chain.tensors.push_back({operand});
  SKUD_RETURN_IF_ERROR(ReadChain({names.empty() ? "y" : "y," + names, let, expression, 0, "then"},
                                 product.shape, chain));
  if (TermsOf(chain).outputs.size() != 1)
    return Invalid("then= takes one expression, not ", TermsOf(chain).outputs.size());
  if (std::ranges::any_of(TermsOf(chain).all, &Term::is_fold))
    return Invalid("then= takes no fold, such as sum or softmax");
  if (Chain listed = ListChain(chain); product.rank() > 4 && !MergeRows(listed, product.shape))
    return Invalid("the operands that in= names step through more than three dims of rows");
  call.then = std::make_shared<const Call>(std::move(chain));
  return absl::OkStatus();
}

Then ThenOf(const Call& call) {
  Then then{.element = call.element};
  if (call.then == nullptr) return then;
  then.chain = ListChain(*call.then);
  MergeRows(then.chain, call.then->view(0).shape);
  for (int i = 0; i < std::ssize(then.chain.tensors); ++i) {
    Chain::Tensor& tensor = then.chain.tensors[i];
    const bool is_input = tensor.role == Chain::Tensor::Role::kInput;
    if (is_input && tensor.access.slot == 0) then.product = i;
    if (!then.Reads(i)) continue;
    if (is_input) tensor.access.slot += FirstOperandOf(call) - 1;
    const Dims& strides = tensor.access.strides;
    if (strides[3] == 0 || strides[3] == 1) tensor.step = static_cast<int>(strides[3]);
    tensor.is_shared = strides[0] == 0 && strides[1] == 0 && strides[2] == 0;
  }
  return then;
}

Expected ThroughThen(const Call& call, const Expected& sum, const Dims& at,
                     const ReadElement& read) {
  const Element math = MathElement(call.element);
  const FloatLimits limits = LimitsOf(math);
  Number slack = kMathUlps * limits.epsilon * (sum.magnitude + limits.smallest_normal);
  if (call.problem.contract.allow_tf32 && call.element == Element::kF32)
    slack += LimitsOf(Element::kF16).epsilon * sum.magnitude / 4;
  const Range y = sum.magnitude > limits.largest
                      ? Range::Anything()
                      : Range::Of(sum.value.value_or(0)).Widened(slack).CastTo(math, false);
  if (call.then == nullptr)
    return {.value = sum.value, .magnitude = sum.magnitude, .range = y.CastTo(call.element, false)};
  const ReadElement named{.number = [&](int operand, int64_t position) {
    return read.number(FirstOperandOf(call) + operand - 1, position);
  }};
  const Call& chain = *call.then;
  Expected expected = ChainReference(chain, chain.operand_count(), at, named, y);
  expected.range =
      expected.range.value_or(y).CastTo(call.element, !IsFloat(chain.tensors.back().view.element));
  return expected;
}

}  // namespace skud
