#include "kernels/op/signature.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace skud {

int Signature::least_operands() const {
  return static_cast<int>(std::ssize(operands) -
                          std::ranges::count_if(operands, &Operand::is_optional));
}

int Signature::most_operands() const {
  int most = 0;
  for (const Operand& operand : operands) most += operand.most;
  return most;
}

Signature::Role Signature::RoleOf(int operand) const {
  return operands[std::min<size_t>(operand, operands.size() - 1)].role;
}

const Signature::Attribute* Signature::Find(const std::string& attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

std::string Signature::usage() const {
  std::vector<std::string> words;
  words.reserve(operands.size() + attributes.size() + 1);
  for (const Operand& operand : operands) {
    words.push_back(operand.is_optional()
                        ? absl::StrCat("[", operand.name, "]")
                        : operand.name + (operand.role == Role::kRepeated ? "..." : ""));
  }
  for (const auto& [name, type, spelling, fallback] : attributes) {
    const bool shows_fallback = fallback && !fallback->empty() && type != Type::kChoice;
    const std::string word = absl::StrCat(name, "=", shows_fallback ? *fallback : spelling);
    words.push_back(fallback ? absl::StrCat("[", word, "]") : word);
  }
  if (!outputs.empty()) words.push_back("-> " + outputs);
  return absl::StrJoin(words, " ");
}

namespace attribute {

using Type = Signature::Type;

Signature::Attribute Dim(Fallback fallback) {
  return {"dim", Type::kInteger, "D", std::move(fallback)};
}

Signature::Attribute DimList(Fallback fallback) {
  return {"dims", Type::kIntegers, "D,...", std::move(fallback)};
}

Signature::Attribute Integer(const char* name, Fallback fallback) {
  return {name, Type::kInteger, "N", std::move(fallback)};
}

Signature::Attribute Integers(const char* name, const char* spelling, Fallback fallback) {
  return {name, Type::kIntegers, spelling, std::move(fallback)};
}

Signature::Attribute Scalar(const char* name, Fallback fallback) {
  return {name, Type::kNumber, "V", std::move(fallback)};
}

Signature::Attribute OneOf(const char* name, std::span<const char* const> choices) {
  return {name, Type::kChoice, absl::StrJoin(choices, "|"), choices[0]};
}

}  // namespace attribute
}  // namespace skud
