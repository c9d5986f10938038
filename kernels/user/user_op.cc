#include "kernels/user/user_op.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/user/computation.h"
#include "kernels/user/family.h"

namespace skud {
namespace {

Signature SignatureOf(const Definition& definition) {
  Signature signature{.mixes_elements = true, .has_several_outputs = definition.outputs.size() > 1};
  for (const Definition::Tensor& operand : definition.operands)
    signature.operands.push_back({operand.text});
  signature.outputs = absl::StrJoin(definition.outputs, " ",
                                    [](std::string* out, const auto& one) { *out += one.text; });
  return signature;
}

std::string Sha256Of(const OpSource& source) {
  const std::string of_files = skud::Sha256Of(source.files);
  return source.own_includes.empty() ? of_files : Sha256(of_files + source.own_includes);
}

absl::StatusOr<Dims> ShapeOf(const Definition::Tensor& tensor, const Dims& symbols) {
  Dims shape;
  for (const Calculation& extent : tensor.shape) {
    const double value = ValueOf(extent, symbols);
    if (value < 0 || value != std::floor(value))
      return Invalid(tensor.text, " would have an extent of ", value);
    shape.push_back(static_cast<int64_t>(value));
  }
  return shape;
}

bool IsRowMajor(const Operand& view) {
  const Dims dense = RowMajorStrides(view.shape);
  for (int d = 0; d < view.rank() && view.elements() > 0; ++d) {
    if (view.shape[d] > 1 && view.strides[d] != dense[d]) return false;
  }
  return true;
}

Element ElementOf(const Definition::Tensor& stated, const Call& call) {
  return stated.element.value_or(ChosenElementOf(call).value_or(Element::kF32));
}

// Each takes its value from the first extent that it stands for.
absl::Status BindSymbols(Call& call) {
  const Definition& definition = UserOpOf(call).definition;
  Dims& symbols = call.extra.emplace<Dims>(definition.symbols.size(), -1);
  for (int i = 0; i < call.operand_count(); ++i) {
    const Definition::Tensor& stated = definition.operands[i];
    const Operand& view = call.view(i);
    if (view.element != ElementOf(stated, call) || view.shape.size() != stated.shape.size())
      return Invalid("operand ", i, " is ", ToString(view), ", but must be ", stated.text,
                     stated.element ? "" : " with T=" + Name(ElementOf(stated, call)));
    if (!stated.element && std::ranges::count(definition.elements, view.element) == 0) {
      const auto name = [](std::string* out, Element element) { *out += Name(element); };
      return Invalid("operand ", i, " is ", ToString(view), ", but T must be ",
                     absl::StrJoin(definition.elements, " or ", name));
    }
    if (!IsRowMajor(view))
      return Invalid("operand ", i, " is ", ToString(view),
                     ", but must be row-major; contiguize it first");
    for (int d = 0; d < view.rank(); ++d) {
      if (!stated.shape[d].is_variable()) continue;
      int64_t& symbol = symbols[*stated.shape[d].variables().begin()];
      if (symbol < 0) symbol = view.shape[d];
    }
  }
  return absl::OkStatus();
}

// Any integer may be an index, so its range is enforced, unless it leaves no value out.
void BoundIndices(Tensor& tensor, double least, double greatest) {
  const Element element = tensor.view.element;
  if (IsFloat(PartOf(element)) || element == Element::kBool ||
      (!Encode(element, Number{least} - 1) && !Encode(element, Number{greatest} + 1)))
    return;
  tensor.index_least = static_cast<int64_t>(least);
  tensor.index_limit = static_cast<int64_t>(greatest) + 1;
}

absl::Status CheckOperandsAndAddOutputs(Call& call) {
  const Definition& definition = UserOpOf(call).definition;
  for (int i = 0; i < call.operand_count(); ++i) {
    const Definition::Tensor& stated = definition.operands[i];
    SKUD_ASSIGN_OR_RETURN(const Dims shape, ShapeOf(stated, SymbolsOf(call)));
    if (shape != call.view(i).shape) {
      return Invalid("operand ", i, " is ", ShapeText(call.view(i).shape), ", but ", stated.text,
                     " is ", ShapeText(shape));
    }
    const auto [least, greatest] = RangeOf(call, i);
    const bool is_range = least <= greatest && Encode(call.view(i).element, least) &&
                          Encode(call.view(i).element, greatest);
    if (!is_range && call.view(i).elements() > 0)
      return Invalid(stated.text, " cannot range from ", least, " to ", greatest);
    if (!stated.range.empty() && is_range) BoundIndices(call.tensors[i], least, greatest);
  }
  for (const Definition::Tensor& output : definition.outputs) {
    SKUD_ASSIGN_OR_RETURN(Dims shape, ShapeOf(output, SymbolsOf(call)));
    SKUD_RETURN_IF_ERROR(AddOutput(call, std::move(shape), ElementOf(output, call)));
  }
  return absl::OkStatus();
}

absl::Status CheckUsers(AttributeReader& /*reader*/, Call& call) {
  SKUD_RETURN_IF_ERROR(BindSymbols(call));
  const absl::Status status = CheckOperandsAndAddOutputs(call);
  return SymbolsOf(call).empty() ? status : InContext("with " + SpellSymbols(call), status);
}

}  // namespace

UserOp::UserOp(const OpSource& given, Definition parsed)
    : Op{.name = parsed.name,
         .category = Category::kUser,
         .number = static_cast<uint16_t>(Hash64(parsed.name)),
         .signature = SignatureOf(parsed),
         .elements = {"as stated", [](Element) { return true; }},
         .check = CheckUsers,
         .lower = LowerUsers,
         .reference_program = ReferenceRecipe,
         .source = given,
         .sha256 = Sha256Of(given)},
      definition(std::move(parsed)),
      headers(source.files, sha256 + source.all_includes, !definition.elements.empty()) {}

absl::StatusOr<std::shared_ptr<const UserOp>> UserOp::Make(const OpSource& given) {
  const SourceFiles& files = given.files;
  SKUD_RETURN_IF_ERROR(CheckSourceFiles(files));
  SKUD_ASSIGN_OR_RETURN(Definition definition, ParseDefinition(files[0]));
  for (const auto& [path, place] : definition.sources()) {
    if (std::ranges::count(std::span(files).subspan(1), path, &SourceFile::path) != 1)
      return Invalid(place, ": ", path, " must be among the sources once");
  }
  return std::make_shared<const UserOp>(given, std::move(definition));
}

std::optional<Element> ChosenElementOf(const Call& call) {
  const std::vector<Definition::Tensor>& operands = UserOpOf(call).definition.operands;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!operands[i].element) return call.view(i).element;
  }
  return std::nullopt;
}

double ValueOf(const Calculation& calculation, const Dims& symbols) {
  return calculation([&](size_t number) { return static_cast<double>(symbols[number]); });
}

std::string SpellSymbols(const Call& call) {
  std::string text;
  for (size_t s = 0; s < SymbolsOf(call).size(); ++s)
    absl::StrAppend(&text, s > 0 ? ", " : "", UserOpOf(call).definition.symbols[s], "=",
                    SymbolsOf(call)[s]);
  return text;
}

absl::StatusOr<Problem> WithSymbols(const Call& call, const Dims& symbols) {
  Problem problem = call.problem;
  for (int i = 0; i < call.operand_count(); ++i) {
    SKUD_ASSIGN_OR_RETURN(Dims shape, ShapeOf(UserOpOf(call).definition.operands[i], symbols));
    SKUD_ASSIGN_OR_RETURN(problem.operands[i],
                          DenseOperand(call.view(i).element, std::move(shape)));
    problem.operands[i].offset = call.view(i).offset % kStorageAlignment;
  }
  return problem;
}

std::pair<double, double> RangeOf(const Call& call, int operand) {
  const Definition::Tensor& stated = UserOpOf(call).definition.operands[operand];
  const Element element = PartOf(call.view(operand).element);
  if (!stated.range.empty()) {
    const double least = ValueOf(stated.range[0], SymbolsOf(call));
    const double greatest = ValueOf(stated.range[1], SymbolsOf(call));
    return IsFloat(element) ? std::pair(least, greatest)
                            : std::pair(std::ceil(least), std::floor(greatest));
  }
  if (IsFloat(element)) return {-1, 1};
  if (element == Element::kI8) return {-128, 127};
  return {0, element == Element::kBool ? 1 : 255};
}

}  // namespace skud
