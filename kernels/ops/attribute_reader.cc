#include "kernels/ops/attribute_reader.h"

#include <algorithm>

#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

absl::StatusOr<int> FromFront(int64_t dim, int rank) {
  if (dim < -rank || dim >= rank) return Invalid("dim ", dim, " is out of range for rank ", rank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

}  // namespace

absl::StatusOr<std::string> AttributeReader::Text(const std::string& name, const char* fallback) {
  asked_.push_back(name);
  const auto found = attributes_.find(name);
  if (found != attributes_.end()) return found->second;
  if (fallback != nullptr) return fallback;
  std::string given;
  for (const auto& [other, value] : attributes_) absl::StrAppend(&given, " ", Quoted(other));
  return Invalid("attribute ", name, "= is required", given.empty() ? "" : "; it has", given);
}

absl::StatusOr<int64_t> AttributeReader::Integer(const std::string& name, const char* fallback) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name, fallback));
  return InContext(name, ParseInteger(text));
}

absl::StatusOr<Dims> AttributeReader::Integers(const std::string& name, const char* fallback) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name, fallback));
  return InContext(name, ParseIntegers(text, ','));
}

absl::StatusOr<Number> AttributeReader::Scalar(const std::string& name, Element element,
                                               const char* fallback) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, Text(name, fallback));
  return InContext(name, ParseScalar(text, element));
}

absl::StatusOr<int> AttributeReader::Dim(const std::string& name, int rank, const char* fallback) {
  SKUD_ASSIGN_OR_RETURN(const int64_t dim, Integer(name, fallback));
  return FromFront(dim, rank);
}

absl::StatusOr<Dims> AttributeReader::DimList(const std::string& name, int rank,
                                              const char* fallback) {
  SKUD_ASSIGN_OR_RETURN(Dims dims, Integers(name, fallback));
  for (int64_t& dim : dims) {
    SKUD_ASSIGN_OR_RETURN(dim, FromFront(dim, rank));
  }
  return dims;
}

absl::Status AttributeReader::CheckAllRead() const {
  for (const auto& [name, value] : attributes_) {
    if (std::ranges::count(asked_, name) > 0) continue;
    std::vector<std::string> known = asked_;
    known.insert(known.end(), ContractTermNames().begin(), ContractTermNames().end());
    known.emplace_back("on_miss");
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

}  // namespace skud
