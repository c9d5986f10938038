#include "skud/type.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/base/arithmetic.h"
#include "core/base/hash.h"
#include "core/problem/names.h"
#include "core/problem/number.h"

namespace skud {

template <>
constexpr std::array kNames<AddressSpace>{"global", "shared", "local"};
template <>
constexpr std::array kNames<MatrixRole>{"a", "b", "accumulator"};
template <>
constexpr std::array kNames<MatrixLayout>{"row", "column"};
template <>
constexpr std::array kNames<OpaqueKind>{"barrier", "arrival_token", "tensor_map"};
template <>
constexpr std::array kNames<SemanticKind>{"pipeline", "block_barrier", "cluster_barrier"};

struct Type::Node {
  TypeKind kind;
  std::string text;
  int64_t size_bits = 0;
  int alignment = 1;
  std::optional<Type> inner;
  std::optional<StorageType> storage;
  int count = 1;  // A vector's width or an array's length.
  AddressSpace space = AddressSpace::kGlobal;
  std::optional<MatrixShape> matrix;
  std::optional<OpaqueKind> opaque;
  std::optional<SemanticKind> semantic;
  uint64_t hash = 0;
};

namespace {

// A value is aligned to its size, up to the widest access that a GPU has.
int NaturalAlignment(int64_t size_bits) {
  return static_cast<int>(std::clamp<int64_t>(size_bits / 8, 1, 16));
}

}  // namespace

Type Type::Intern(Node node) {
  // Never destroyed, so that a Type stays valid while the process exits.
  static auto& nodes = *new std::unordered_map<std::string, Node>;
  static std::mutex mutex;
  if (node.inner) node.storage = node.inner->storage();
  node.hash = Hash64(node.text);
  std::string text = node.text;
  const std::lock_guard lock(mutex);
  return Type(&nodes.try_emplace(std::move(text), std::move(node)).first->second);
}

Type Type::Scalar(Element element, int packing) {
  const int64_t bits = int64_t{Bits(element)} * packing;
  return Intern({.kind = TypeKind::kScalar,
                 .text = packing == 1 ? Name(element) : absl::StrCat(Name(element), "x", packing),
                 .size_bits = bits,
                 .alignment = NaturalAlignment(bits),
                 .storage = StorageType{element, packing}});
}

Type Type::Vector(Type lane, int width) {
  return Intern({.kind = TypeKind::kVector,
                 .text = absl::StrCat("vec<", lane.ToString(), ", ", width, ">"),
                 .size_bits = lane.size_bits() * width,
                 .alignment = NaturalAlignment(lane.size_bits() * width),
                 .inner = lane,
                 .count = width});
}

Type Type::Pointer(Type pointee, AddressSpace space) {
  return Intern({.kind = TypeKind::kPointer,
                 .text = absl::StrCat("ptr<", NameOf(space), ", ", pointee.ToString(), ">"),
                 .size_bits = 64,
                 .alignment = 8,
                 .inner = pointee,
                 .space = space});
}

Type Type::Array(Type item, int length) {
  return Intern({.kind = TypeKind::kArray,
                 .text = absl::StrCat("array<", item.ToString(), ", ", length, ">"),
                 .size_bits = item.size_bits() * length,
                 .alignment = item.alignment(),
                 .inner = item,
                 .count = length});
}

Type Type::DynamicArray(Type item) {
  return Intern({.kind = TypeKind::kDynamicArray,
                 .text = absl::StrCat("array<", item.ToString(), ">"),
                 .alignment = item.alignment(),
                 .inner = item});
}

Type Type::Atomic(Type value) {
  return Intern({.kind = TypeKind::kAtomic,
                 .text = absl::StrCat("atomic<", value.ToString(), ">"),
                 .size_bits = value.size_bits(),
                 .alignment = value.alignment(),
                 .inner = value});
}

Type Type::Matrix(const MatrixShape& shape) {
  const int64_t rows = shape.role == MatrixRole::kB ? shape.k : shape.m;
  const int64_t columns = shape.role == MatrixRole::kA ? shape.k : shape.n;
  return Intern(
      {.kind = TypeKind::kMatrix,
       .text = absl::StrCat("matrix<", NameOf(shape.role), ", ", shape.m, "x", shape.n, "x",
                            shape.k, ", ", Name(shape.element), ", ", NameOf(shape.layout), ">"),
       .size_bits = rows * columns * Bits(shape.element),
       .alignment = NaturalAlignment(Bits(shape.element)),
       .storage = StorageType{shape.element},
       .matrix = shape});
}

Type Type::Aggregate(Type pointer) {
  return Intern({.kind = TypeKind::kAggregate,
                 .text = absl::StrCat("span<", pointer.ToString(), ">"),
                 .size_bits = 128,
                 .alignment = 8,
                 .inner = pointer});
}

Type Type::Opaque(OpaqueKind kind) {
  // The size and alignment of a CUtensorMap, and of an mbarrier or its state.
  const int bytes = kind == OpaqueKind::kTensorMap ? 128 : 8;
  return Intern({.kind = TypeKind::kOpaque,
                 .text = absl::StrCat("opaque<", NameOf(kind), ">"),
                 .size_bits = int64_t{bytes} * 8,
                 .alignment = bytes,
                 .opaque = kind});
}

Type Type::Semantic(SemanticKind kind) {
  return Intern({.kind = TypeKind::kSemantic,
                 .text = absl::StrCat("semantic<", NameOf(kind), ">"),
                 .semantic = kind});
}

std::optional<Type> Type::Find(TypeKind wanted) const {
  if (kind() == wanted) return *this;
  return node_->inner ? node_->inner->Find(wanted) : std::nullopt;
}

TypeKind Type::kind() const { return node_->kind; }
std::optional<Type> Type::inner() const { return node_->inner; }
std::optional<MatrixShape> Type::matrix() const { return node_->matrix; }
std::optional<OpaqueKind> Type::opaque() const { return node_->opaque; }
std::optional<SemanticKind> Type::semantic() const { return node_->semantic; }
std::optional<StorageType> Type::storage() const { return node_->storage; }

std::optional<Element> Type::element() const {
  return node_->storage ? std::optional(node_->storage->element) : std::nullopt;
}

int Type::packing_factor() const { return node_->storage ? node_->storage->packing : 1; }

int Type::vector_size() const {
  const std::optional<Type> vector = Find(TypeKind::kVector);
  return vector ? vector->node_->count : 1;
}

std::optional<int> Type::array_size() const {
  const std::optional<Type> array = Find(TypeKind::kArray);
  return array ? std::optional(array->node_->count) : std::nullopt;
}

std::optional<AddressSpace> Type::address_space() const {
  const std::optional<Type> pointer = Find(TypeKind::kPointer);
  return pointer ? std::optional(pointer->node_->space) : std::nullopt;
}

int64_t Type::size_bits() const { return node_->size_bits; }
int64_t Type::size_bytes() const { return CeilDiv(size_bits(), 8); }
int Type::alignment() const { return node_->alignment; }

bool Type::is_pointer() const { return kind() == TypeKind::kPointer; }
bool Type::is_semantic() const { return kind() == TypeKind::kSemantic; }
bool Type::is_array_like() const {
  return kind() == TypeKind::kArray || kind() == TypeKind::kDynamicArray;
}
bool Type::is_atomic() const { return Find(TypeKind::kAtomic).has_value(); }
bool Type::is_int() const { return is_signed_int() || is_unsigned_int(); }
bool Type::is_signed_int() const { return IsSignedInt(element().value_or(Element::kBool)); }
bool Type::is_unsigned_int() const { return IsUnsignedInt(element().value_or(Element::kBool)); }
bool Type::is_float() const { return IsFloat(element().value_or(Element::kBool)); }
bool Type::is_bool() const { return element() == Element::kBool; }
bool Type::is_value() const { return kind() == TypeKind::kScalar || kind() == TypeKind::kVector; }

bool Type::is_destructurable() const {
  if (kind() == TypeKind::kArray && node_->inner) return node_->inner->is_destructurable();
  return is_value() || is_pointer() || kind() == TypeKind::kMatrix ||
         kind() == TypeKind::kAggregate;
}

Type Type::WithVectorSize(int width) const {
  if (kind() == TypeKind::kScalar) return width == 1 ? *this : Vector(*this, width);
  if (!node_->inner) return *this;
  const Type changed = node_->inner->WithVectorSize(width);
  switch (kind()) {
    case TypeKind::kPointer:
      return Pointer(changed, node_->space);
    case TypeKind::kArray:
      return Array(changed, node_->count);
    case TypeKind::kDynamicArray:
      return DynamicArray(changed);
    case TypeKind::kAtomic:
      return Atomic(changed);
    case TypeKind::kAggregate:
      return Aggregate(changed);
    default:
      return changed;
  }
}

std::optional<Type> Type::scalar() const {
  if (!node_->storage) return std::nullopt;
  return Scalar(node_->storage->element, node_->storage->packing);
}

std::optional<Type> Type::pointee() const {
  if (kind() == TypeKind::kAggregate && node_->inner) return node_->inner->pointee();
  return is_pointer() ? node_->inner : std::nullopt;
}

Type Type::value_type() const {
  return is_value() || !node_->inner ? *this : node_->inner->value_type();
}

std::optional<Constant> Type::MakeConstant(long double value) const {
  if (!is_value() || !node_->storage) return std::nullopt;
  const Element lane = node_->storage->element;
  const std::optional<ElementBits> bits = Encode(lane, value);
  if (!bits) return std::nullopt;
  std::string bytes(size_bytes(), '\0');
  for (int64_t bit = 0; bit < size_bits(); ++bit) {
    const int64_t from = bit % Bits(lane);
    const uint64_t set = ((*bits)[from / 64] >> (from % 64)) & 1;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | (set << (bit % 8)));
  }
  return Constant{*this, std::move(bytes)};
}

const std::string& Type::ToString() const { return node_->text; }
uint64_t Type::hash() const { return node_->hash; }

}  // namespace skud
