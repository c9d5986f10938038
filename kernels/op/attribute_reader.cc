#include "kernels/op/attribute_reader.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/problem/overlap.h"

namespace skud {
namespace {

absl::StatusOr<int> FromFront(int64_t dim, int rank) {
  if (dim < -rank || dim >= rank) return Invalid("dim ", dim, " is out of range for rank ", rank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

}  // namespace

absl::StatusOr<std::string> AttributeReader::Text(const std::string& name) const {
  const auto found = attributes_.find(name);
  if (found != attributes_.end()) return found->second;
  const Signature::Attribute* const declared = signature_.Find(name);
  if (declared != nullptr && declared->fallback) return *declared->fallback;
  std::string given;
  for (const auto& [other, value] : attributes_) absl::StrAppend(&given, " ", Quoted(other));
  return Invalid("attribute ", name, "= is required", given.empty() ? "" : "; it has", given);
}

absl::StatusOr<int64_t> AttributeReader::Integer(const std::string& name) const {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name));
  return InContext(name, ParseInteger(text));
}

absl::StatusOr<Dims> AttributeReader::Integers(const std::string& name) const {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name));
  return InContext(name, ParseIntegers(text, ','));
}

absl::StatusOr<Number> AttributeReader::Scalar(const std::string& name, Element element) const {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name));
  return InContext(name, ParseScalar(text, element));
}

absl::StatusOr<int> AttributeReader::Dim(const std::string& name, int rank) const {
  SKUD_ASSIGN_OR_RETURN(const int64_t dim, Integer(name));
  return FromFront(dim, rank);
}

absl::StatusOr<Dims> AttributeReader::DimList(const std::string& name, int rank) const {
  SKUD_ASSIGN_OR_RETURN(Dims dims, Integers(name));
  for (int64_t& dim : dims) {
    SKUD_ASSIGN_OR_RETURN(dim, FromFront(dim, rank));
  }
  return dims;
}

absl::Status AttributeReader::CheckAllKnown() const {
  for (const auto& [name, value] : attributes_) {
    if (name == "const" || signature_.Find(name) != nullptr) continue;
    std::vector<std::string> known(signature_.attributes.size());
    std::ranges::transform(signature_.attributes, known.begin(), &Signature::Attribute::name);
    known.insert(known.end(), ContractTermNames().begin(), ContractTermNames().end());
    known.insert(known.end(), {"const", "on_miss"});
    return UnknownName("attribute", name, known);
  }
  return absl::OkStatus();
}

absl::Status CheckDistinct(Dims dims) {
  std::ranges::sort(dims);
  const auto repeated = std::ranges::adjacent_find(dims);
  return repeated == dims.end() ? absl::OkStatus() : Invalid("dim ", *repeated, " is repeated");
}

absl::Status AddOutput(Call& call, Dims shape, std::optional<Element> element) {
  SKUD_ASSIGN_OR_RETURN(
      Operand output,
      InContext("the output", DenseOperand(element.value_or(call.element), std::move(shape))));
  call.tensors.push_back({.view = std::move(output), .written = true});
  return absl::OkStatus();
}

absl::Status WriteInPlace(Call& call) {
  if (MayOverlapItself(call.view(0))) {
    return Invalid(ToString(call.view(0)), " is written, and overlaps itself");
  }
  call.tensors[0].written = true;
  return absl::OkStatus();
}

}  // namespace skud
