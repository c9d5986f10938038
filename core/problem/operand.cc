#include "core/problem/operand.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "core/problem/names.h"

namespace skud {
namespace {

// Sizes stay this far below 2^63, so that estimates of a few of them, which may count a whole
// memory sector for each element, cannot overflow.
constexpr long double kMaxBytes = 0x1p56L;

long double ElementBytes(Element element) { return std::max(Bits(element) / 8, 1); }

absl::Status CheckShape(Element element, const Dims& shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("rank ", shape.size(), " is over the limit of ", kMaxRank);
  }
  long double bytes = ElementBytes(element);
  for (const int64_t extent : shape) {
    if (extent < 0) return Invalid("extent ", extent, " is negative");
    bytes *= static_cast<long double>(std::max<int64_t>(extent, 1));
  }
  if (bytes > kMaxBytes) return Invalid("shape ", ShapeText(shape), " is too large");
  return absl::OkStatus();
}

absl::StatusOr<Operand> ParseLowerCase(absl::string_view text) {
  const std::vector<absl::string_view> halves = absl::StrSplit(text, '+');
  const std::vector<absl::string_view> parts = absl::StrSplit(halves[0], ':');
  if (halves.size() > 2 || parts.size() > 3 ||
      std::ranges::any_of(parts, &absl::string_view::empty)) {
    return Invalid("expected ELEMENT[:SHAPE[:STRIDES]][+OFFSET]");
  }
  SKUD_ASSIGN_OR_RETURN(const Element element, ParseElement(parts[0]));
  SKUD_ASSIGN_OR_RETURN(Dims shape, ParseIntegers(parts.size() > 1 ? parts[1] : "", 'x'));
  SKUD_ASSIGN_OR_RETURN(Operand operand, DenseOperand(element, std::move(shape)));
  if (parts.size() > 2) {
    SKUD_ASSIGN_OR_RETURN(operand.strides, ParseIntegers(parts[2], 'x'));
  }
  if (halves.size() > 1) {
    SKUD_ASSIGN_OR_RETURN(operand.offset, ParseInteger(halves[1]));
  }
  SKUD_RETURN_IF_ERROR(CheckOperand(operand));
  return operand;
}

}  // namespace

int64_t Operand::elements() const { return Product(shape); }

int64_t Operand::PositionOf(const Dims& coordinates) const {
  int64_t position = offset;
  for (int d = 0; d < rank(); ++d) position += coordinates[d] * strides[d];
  return position;
}

int64_t Operand::begin() const {
  if (elements() == 0) return 0;
  int64_t position = offset;
  for (int d = 0; d < rank(); ++d) position += (shape[d] - 1) * std::min<int64_t>(strides[d], 0);
  return position;
}

int64_t Operand::end() const {
  if (elements() == 0) return 0;
  int64_t position = offset + 1;
  for (int d = 0; d < rank(); ++d) position += (shape[d] - 1) * std::max<int64_t>(strides[d], 0);
  return position;
}

int64_t Operand::ByteAt(int64_t position) const {
  return Bits(element) < 8 ? position / 2 : position * (Bits(element) / 8);
}

int64_t Operand::storage_bytes() const {
  return Bits(element) < 8 ? CeilDiv(end(), 2) : ByteAt(end());
}

int64_t Product(const Dims& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) product *= extent;
  return product;
}

Dims RowMajorStrides(const Dims& shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<int64_t>(shape[d], 1);
  }
  return strides;
}

Dims Unravel(int64_t index, const Dims& shape) {
  Dims coordinates(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    coordinates[d] = index % shape[d];
    index /= shape[d];
  }
  return coordinates;
}

absl::Status CheckOperand(const Operand& operand) {
  SKUD_RETURN_IF_ERROR(CheckShape(operand.element, operand.shape));
  if (operand.strides.size() != operand.shape.size()) {
    return Invalid(operand.strides.size(), " strides for rank ", operand.rank());
  }
  if (operand.offset < 0) return Invalid("offset ", operand.offset, " is negative");
  auto reach = static_cast<long double>(operand.offset);
  for (int d = 0; d < operand.rank(); ++d) {
    reach += std::abs(static_cast<long double>(operand.strides[d])) *
             static_cast<long double>(std::max<int64_t>(operand.shape[d] - 1, 0));
  }
  if (reach * ElementBytes(operand.element) > kMaxBytes) {
    return Invalid("strides ", ShapeText(operand.strides), " and offset ", operand.offset,
                   " span too large a storage");
  }
  if (operand.begin() < 0) {
    return Invalid("the view starts ", -operand.begin(),
                   " elements before its storage; negative strides need an offset");
  }
  return absl::OkStatus();
}

absl::StatusOr<Operand> DenseOperand(Element element, Dims shape) {
  SKUD_RETURN_IF_ERROR(CheckShape(element, shape));
  Dims strides = RowMajorStrides(shape);
  return Operand{element, std::move(shape), std::move(strides)};
}

absl::StatusOr<Operand> ParseOperand(absl::string_view text) {
  absl::StatusOr<Operand> operand = ParseLowerCase(absl::AsciiStrToLower(text));
  if (operand.ok()) return operand;
  return InContext(absl::StrCat("operand ", Quoted(text)), operand.status());
}

std::string ToString(const Operand& operand) {
  std::string text = Name(operand.element);
  if (operand.rank() > 0) absl::StrAppend(&text, ":", ShapeText(operand.shape));
  if (operand.strides != RowMajorStrides(operand.shape)) {
    absl::StrAppend(&text, ":", ShapeText(operand.strides));
  }
  if (operand.offset != 0) absl::StrAppend(&text, "+", operand.offset);
  return text;
}

std::string ShapeText(const Dims& shape) {
  return shape.empty() ? "()" : absl::StrJoin(shape, "x");
}

}  // namespace skud
