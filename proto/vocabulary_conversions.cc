#include <bit>

#include "core/base/status.h"
#include "core/problem/names.h"
#include "proto/conversions.h"
#include "skud/v1/vocabulary.pb.h"

namespace skud {
namespace {

// Keeps every size that a Type can have far from overflow.
constexpr int64_t kMaxTypeBits = int64_t{1} << 32;
constexpr int kMaxMatrixSide = 1 << 10;

template <typename To, typename From>
To Cast(From value) {
  return static_cast<To>(static_cast<int>(value));
}

template <typename To, typename From>
To Cast(std::optional<From> value) {
  return value ? Cast<To>(*value) : To{};
}

template <typename To, typename From>
std::optional<To> IfSpecified(From value) {
  return value == From{} ? std::nullopt : std::optional(Cast<To>(value));
}

absl::Status CheckCount(const char* what, int count, int64_t item_bits, bool power_of_two) {
  if (count < 1 || (power_of_two && !std::has_single_bit(static_cast<unsigned>(count))) ||
      item_bits > kMaxTypeBits / count) {
    return Invalid("a type cannot have ", what, " ", count);
  }
  return absl::OkStatus();
}

absl::StatusOr<Type> ReadMatrix(const v1::Type::Matrix& matrix) {
  for (const int side : {matrix.m(), matrix.n(), matrix.k()}) {
    if (side < 1 || side > kMaxMatrixSide) return Invalid("a matrix cannot have side ", side);
  }
  return Type::Matrix({Cast<MatrixRole>(matrix.role()), matrix.m(), matrix.n(), matrix.k(),
                       Cast<Element>(matrix.element()), Cast<MatrixLayout>(matrix.layout())});
}

absl::StatusOr<Type> ReadType(const v1::Type& proto, int depth) {
  if (depth > kMaxTypeDepth)
    return Invalid("a type is nested deeper than the limit of ", kMaxTypeDepth);
  const auto wrap = [&](const v1::Type& inner, auto make) -> absl::StatusOr<Type> {
    SKUD_ASSIGN_OR_RETURN(const Type type, ReadType(inner, depth + 1));
    return make(type);
  };
  switch (proto.kind_case()) {
    case v1::Type::kScalar: {
      const auto element = Cast<Element>(proto.scalar().element());
      SKUD_RETURN_IF_ERROR(CheckCount("packing", proto.scalar().packing(), Bits(element), true));
      return Type::Scalar(element, proto.scalar().packing());
    }
    case v1::Type::kVector:
      return wrap(proto.vector().lane(), [&](Type lane) -> absl::StatusOr<Type> {
        SKUD_RETURN_IF_ERROR(CheckCount("width", proto.vector().width(), lane.size_bits(), true));
        return Type::Vector(lane, proto.vector().width());
      });
    case v1::Type::kArray:
      return wrap(proto.array().item(), [&](Type item) -> absl::StatusOr<Type> {
        SKUD_RETURN_IF_ERROR(CheckCount("length", proto.array().length(), item.size_bits(), false));
        return Type::Array(item, proto.array().length());
      });
    case v1::Type::kPointer:
      return wrap(proto.pointer().pointee(), [&](Type pointee) {
        return Type::Pointer(pointee, Cast<AddressSpace>(proto.pointer().space()));
      });
    case v1::Type::kDynamicArray:
      return wrap(proto.dynamic_array(), Type::DynamicArray);
    case v1::Type::kAtomic:
      return wrap(proto.atomic(), Type::Atomic);
    case v1::Type::kAggregate:
      return wrap(proto.aggregate(), Type::Aggregate);
    case v1::Type::kMatrix:
      return ReadMatrix(proto.matrix());
    case v1::Type::kOpaque:
      return Type::Opaque(Cast<OpaqueKind>(proto.opaque()));
    case v1::Type::kSemantic:
      return Type::Semantic(Cast<SemanticKind>(proto.semantic()));
    case v1::Type::KIND_NOT_SET:
      break;
  }
  return Invalid("a type is of a kind that this release does not know");
}

// Fills in what a wrapper adds, and returns where its inner type goes.
v1::Type& WriteWrapper(Type type, v1::Type& proto) {
  switch (type.kind()) {
    case TypeKind::kVector:
      proto.mutable_vector()->set_width(type.vector_size());
      return *proto.mutable_vector()->mutable_lane();
    case TypeKind::kPointer:
      proto.mutable_pointer()->set_space(Cast<v1::Type::AddressSpace>(type.address_space()));
      return *proto.mutable_pointer()->mutable_pointee();
    case TypeKind::kArray:
      proto.mutable_array()->set_length(type.array_size().value_or(0));
      return *proto.mutable_array()->mutable_item();
    case TypeKind::kDynamicArray:
      return *proto.mutable_dynamic_array();
    case TypeKind::kAtomic:
      return *proto.mutable_atomic();
    default:
      return *proto.mutable_aggregate();
  }
}

}  // namespace

void ToProto(const KernelSku& sku, v1::KernelSku& proto) {
  proto.set_category(Cast<v1::Category>(sku.category));
  proto.set_op(sku.op);
  proto.set_element(Cast<v1::Element>(sku.element));
  proto.set_aux_element(Cast<v1::Element>(sku.aux_element));
  proto.set_layout(Cast<v1::Layout>(sku.layout));
  proto.set_epilogue(Cast<v1::Epilogue>(sku.epilogue));
  proto.set_arch(Name(sku.arch));
  proto.set_backend(Cast<v1::Backend>(sku.backend));
  v1::PrecisionGuarantee& guarantee = *proto.mutable_precision_guarantee();
  guarantee.set_math_precision(Cast<v1::MathPrecision>(sku.precision_guarantee.math_precision));
  guarantee.set_accumulator(Cast<v1::Element>(sku.precision_guarantee.accumulator));
  guarantee.set_bit_stable_on_same_hardware(sku.precision_guarantee.bit_stable_on_same_hardware);
  guarantee.set_deterministic(sku.precision_guarantee.deterministic);
  guarantee.set_batch_invariant(sku.precision_guarantee.batch_invariant);
}

KernelSku FromProto(const v1::KernelSku& proto) {
  const v1::PrecisionGuarantee& guarantee = proto.precision_guarantee();
  return {.category = Cast<Category>(proto.category()),
          .op = static_cast<uint16_t>(proto.op()),
          .element = Cast<Element>(proto.element()),
          .aux_element = IfSpecified<Element>(proto.aux_element()),
          .layout = IfSpecified<Layout>(proto.layout()),
          .epilogue = IfSpecified<Epilogue>(proto.epilogue()),
          .arch = ParseArch(proto.arch()).value_or(Arch{}),
          .backend = Cast<Backend>(proto.backend()),
          .precision_guarantee = {Cast<MathPrecision>(guarantee.math_precision()),
                                  Cast<Element>(guarantee.accumulator()),
                                  guarantee.bit_stable_on_same_hardware(),
                                  guarantee.deterministic(), guarantee.batch_invariant()}};
}

void ToProto(Type type, v1::Type& proto) {
  if (const std::optional<Type> inner = type.inner()) {
    ToProto(*inner, WriteWrapper(type, proto));
  } else if (const std::optional<MatrixShape> shape = type.matrix()) {
    v1::Type::Matrix& matrix = *proto.mutable_matrix();
    matrix.set_role(Cast<v1::Type::MatrixRole>(shape->role));
    matrix.set_m(shape->m);
    matrix.set_n(shape->n);
    matrix.set_k(shape->k);
    matrix.set_element(Cast<v1::Element>(shape->element));
    matrix.set_layout(Cast<v1::Type::MatrixLayout>(shape->layout));
  } else if (type.opaque()) {
    proto.set_opaque(Cast<v1::Type::Opaque>(type.opaque()));
  } else if (type.semantic()) {
    proto.set_semantic(Cast<v1::Type::Semantic>(type.semantic()));
  } else {
    proto.mutable_scalar()->set_element(Cast<v1::Element>(type.element()));
    proto.mutable_scalar()->set_packing(type.packing_factor());
  }
}

absl::StatusOr<Type> FromProto(const v1::Type& proto) { return ReadType(proto, 1); }

}  // namespace skud
