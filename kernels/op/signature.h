#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace skud {

// What an op takes. The checks of a call, `skuctl ops`, Python's `skud.ops` and the manual's table
// all follow from it. The enums are numbered as in skud.v1.
struct Signature {
  enum class Role : uint8_t {
    kTensor = 1,
    kBroadcast,   // In Python a number may stand for it.
    kOwnElement,  // Indices or a condition, whose element the op's check looks at.
    kInPlace,     // The op writes to it, and has no other output.
    kOptional,
    kRepeated,
    kOptionalOwnElement,
  };

  struct Operand {
    std::string name;
    Role role = Role::kTensor;
    int most = 1;  // Of a repeated one.

    bool is_optional() const {
      return role == Role::kOptional || role == Role::kOptionalOwnElement;
    }
  };

  enum class Type : uint8_t { kInteger = 1, kIntegers, kNumber, kChoice, kElement, kText };

  struct Attribute {
    std::string name;
    Type type;
    std::string spelling;                 // Of a value, such as "D,..." or "ij|xy".
    std::optional<std::string> fallback;  // If there is none, it is required.
  };

  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  bool mixes_elements = false;  // Each operand may have any of the op's elements.
  bool has_several_outputs = false;
  std::string outputs;  // Their elements and shapes, if the op states them.

  // Whether `then=` may follow it, with more operands of any element, which `in=` names.
  bool takes_then() const { return Find("then") != nullptr; }
  int least_operands() const;
  int most_operands() const;
  Role RoleOf(int operand) const;
  const Attribute* Find(const std::string& attribute) const;

  // Such as "x shifts=N,... [dims=D,...]".
  std::string usage() const;
};

// For the tables of ops. An attribute with no fallback is required.
namespace attribute {

using Fallback = std::optional<std::string>;

Signature::Attribute Dim(Fallback fallback = {});
Signature::Attribute DimList(Fallback fallback = {});
Signature::Attribute Integer(const char* name, Fallback fallback = {});
Signature::Attribute Integers(const char* name, const char* spelling = "N,...",
                              Fallback fallback = {});
Signature::Attribute Scalar(const char* name, Fallback fallback = {});
// The first is the fallback.
Signature::Attribute OneOf(const char* name, std::span<const char* const> choices);

}  // namespace attribute
}  // namespace skud
