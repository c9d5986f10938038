#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/problem/operand.h"
#include "skud/sku.h"

namespace skud {

// What is tuned once: all the problems that one measured winner serves.
struct Key {
  Category category = Category::kShapeLayout;
  uint16_t op = 0;
  std::string op_name;
  Element element = Element::kF32;
  std::optional<Element> aux_element;
  std::optional<Layout> layout;
  std::optional<Epilogue> epilogue;
  Arch arch = Arch::kX86_64;
  std::string device_model;
  std::string contract;   // Its stated terms, or "default".
  std::string structure;  // Of the lowered problem: all that is compiled into its kernels.
  Dims extents;           // Of the lowered problem, rounded up but for the N and K of weights.

  friend bool operator==(const Key&, const Key&) = default;
};

// The key's identity, in stores and on the wire.
std::string ToString(const Key& key);

// Inverts ToString, but for the op's number, which the text does not hold.
absl::StatusOr<Key> ParseKey(absl::string_view text, int64_t op);

// The text without the extents. Keys that share it run the same binaries.
std::string GroupOf(const Key& key);
std::string GroupOf(const std::string& key);

// The doublings and halvings that turn one key's extents into the other's, within a group.
int Distance(const Key& a, const Key& b);

// The SKU of a kernel that serves the key.
KernelSku MakeSku(const Key& key, Backend backend, PrecisionGuarantee guarantee);

// What a decision was measured with. Under another environment it is a hint, not a hit.
struct Environment {
  std::string kernels;   // A digest of the candidates' source and their host code's versions.
  std::string compiler;  // With its version and target, and the versions of any libraries.

  friend bool operator==(const Environment&, const Environment&) = default;
};

// That of a pin, which holds through upgrades.
inline Environment AnyEnvironment() { return {"*", "*"}; }

// For one that comes from outside: InvalidArgument unless each part is a short line of text.
absl::Status CheckEnvironment(const Environment& environment);

}  // namespace skud
