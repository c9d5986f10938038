#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "skud/element.h"
#include "skud/export.h"

namespace skud {

enum class TypeKind : uint8_t {
  kScalar = 1,
  kVector = 2,
  kPointer = 3,
  kArray = 4,
  kDynamicArray = 5,
  kAtomic = 6,
  kMatrix = 7,
  kAggregate = 8,
  kOpaque = 9,
  kSemantic = 10,
};

enum class AddressSpace : uint8_t { kGlobal = 1, kShared = 2, kLocal = 3 };
enum class MatrixRole : uint8_t { kA = 1, kB = 2, kAccumulator = 3 };
enum class MatrixLayout : uint8_t { kRowMajor = 1, kColumnMajor = 2 };
enum class OpaqueKind : uint8_t { kBarrier = 1, kArrivalToken = 2, kTensorMap = 3 };
enum class SemanticKind : uint8_t { kPipeline = 1, kBlockBarrier = 2, kClusterBarrier = 3 };

// One element, or several packed into one unit of storage.
struct StorageType {
  Element element = Element::kU8;
  int packing = 1;

  friend auto operator<=>(const StorageType&, const StorageType&) = default;
};

// One tensor-core fragment of an m x n x k multiply.
struct MatrixShape {
  MatrixRole role = MatrixRole::kA;
  int m = 0;
  int n = 0;
  int k = 0;
  Element element = Element::kF16;
  MatrixLayout layout = MatrixLayout::kRowMajor;

  friend auto operator<=>(const MatrixShape&, const MatrixShape&) = default;
};

struct Constant;

// Describes a kernel's parameter or resource, after the IR type of the Rust project CubeCL. Types
// are interned for the life of the process, so a Type is one pointer wide. Thread-safe.
class SKUD_API Type {
 public:
  // Packings and widths must be powers of two, and lengths positive.
  static Type Scalar(Element element, int packing = 1);
  static Type Vector(Type lane, int width);
  static Type Pointer(Type pointee, AddressSpace space = AddressSpace::kGlobal);
  static Type Array(Type item, int length);
  static Type DynamicArray(Type item);  // Shared memory that is sized at launch.
  static Type Atomic(Type value);
  static Type Matrix(const MatrixShape& shape);
  static Type Aggregate(Type pointer);  // The pointer, then its length in items as an i64.
  static Type Opaque(OpaqueKind kind);
  static Type Semantic(SemanticKind kind);

  TypeKind kind() const;

  // What a vector, pointer, array, atomic or aggregate is made from.
  std::optional<Type> inner() const;
  std::optional<MatrixShape> matrix() const;
  std::optional<OpaqueKind> opaque() const;
  std::optional<SemanticKind> semantic() const;

  // These look through all wrappers. Opaque and semantic types have no element.
  std::optional<StorageType> storage() const;
  std::optional<Element> element() const;
  int packing_factor() const;
  int vector_size() const;                            // 1 if no vector is inside.
  std::optional<int> array_size() const;              // Of the outermost fixed array.
  std::optional<AddressSpace> address_space() const;  // Of the outermost pointer.

  // Of the type itself, so 64 bits for any pointer. Dynamic arrays and semantic types have size 0.
  int64_t size_bits() const;
  int64_t size_bytes() const;
  int alignment() const;

  bool is_pointer() const;
  bool is_semantic() const;
  bool is_array_like() const;
  bool is_atomic() const;  // It is an atomic, or leads to one.
  bool is_int() const;
  bool is_signed_int() const;
  bool is_unsigned_int() const;
  bool is_float() const;
  bool is_bool() const;
  bool is_value() const;           // A scalar or a vector: what arithmetic works on.
  bool is_destructurable() const;  // It needs no dynamic offsets, and can live in registers.

  // The same wrappers around a vector of another width. Width 1 gives the scalar.
  Type WithVectorSize(int width) const;
  std::optional<Type> scalar() const;
  std::optional<Type> pointee() const;  // Of a pointer or an aggregate.
  Type value_type() const;              // What a load gives: pointers, arrays and atomics removed.

  // `value` in every lane. Floats round to nearest. Empty unless this is a value type whose element
  // can hold it.
  std::optional<Constant> MakeConstant(long double value) const;

  // Such as "ptr<global, vec<f16, 8>>". Two types are equal exactly when their texts are.
  const std::string& ToString() const;

  // Of the value, so the same in every process and release.
  uint64_t hash() const;

  friend bool operator==(Type a, Type b) { return a.node_ == b.node_; }
  friend std::strong_ordering operator<=>(Type a, Type b) { return a.ToString() <=> b.ToString(); }

 private:
  struct Node;
  explicit Type(const Node* node) : node_(node) {}
  static Type Intern(Node node);
  std::optional<Type> Find(TypeKind wanted) const;

  const Node* node_;
};

struct Constant {
  Type type;
  std::string bytes;  // type.size_bytes() of them, little-endian.

  friend bool operator==(const Constant&, const Constant&) = default;
};

}  // namespace skud

template <>
struct std::hash<skud::Type> {
  size_t operator()(skud::Type type) const { return type.hash(); }
};
