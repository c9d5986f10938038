#include <cmath>
#include <limits>

#include "core/problem/number.h"
#include "kernels/op/sum.h"
#include "kernels/quantized/quantized.h"

namespace skud {
namespace {

// What math=i8 makes of one block of a row.
void RoundToBytes(std::span<Number> block) {
  float largest = 0;
  bool are_bytes = true;
  bool are_finite = true;
  for (const Number x : block) {
    largest = std::max(largest, static_cast<float>(std::abs(x)));
    are_bytes = are_bytes && x == std::floor(x) && x >= -128 && x <= 127;
    are_finite = are_finite && std::isfinite(x);
  }
  if (are_bytes) return;
  const float scale = std::max(largest / 127, std::numeric_limits<float>::min());
  for (Number& x : block)
    x = are_finite ? Number{scale} * std::nearbyint(static_cast<float>(x) * (1 / scale)) : NAN;
}

Expected ProductWith(const std::vector<Number>& row, const Call& call, const Dims& at,
                     const ReadElement& read) {
  const Quantized& product = QuantizedOf(call);
  const int64_t column = at.back();
  const auto zero = static_cast<Number>(product.zero - (product.is_signed ? 128 : 0));
  Sum sum(call.element);
  Dims code_at{column, 0};
  for (int64_t g = 0; g < product.groups; ++g) {
    const Number scale = read.number(2, call.view(2).PositionOf({column, g}));
    const Number offset =
        product.offsets ? read.number(3, call.view(3).PositionOf({column, g})) : 0;
    for (int64_t& k = code_at[1]; k < (g + 1) * product.group; ++k) {
      const Number scaled = scale * (Decode(call.view(1).element, read(1, code_at)) - zero);
      // The two parts may be summed apart, so each counts toward the error.
      if (std::isfinite(row[k])) {
        sum.Add(row[k] * scaled);
        if (product.offsets) sum.Add(row[k] * offset);
      } else {
        sum.Add(row[k] * (scaled + offset));
      }
    }
  }
  return sum.UnbatchedResult();
}

}  // namespace

Expected QuantizedReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  const Quantized& product = QuantizedOf(call);
  std::vector<Number> row;
  Dims from = at;
  for (from.back() = 0; from.back() < product.groups * product.group; ++from.back())
    row.push_back(read.number(0, call.view(0).PositionOf(from)));
  const Expected exact = ProductWith(row, call, at, read);
  if (!product.rounds_x) return StatesThen(call) ? ThroughThen(call, exact, at, read) : exact;

  // A kernel may round x or not. Anything between those two results is right, which is a far closer
  // bound than the worst that rounding could do.
  for (int64_t first = 0; first < std::ssize(row); first += product.group) {
    for (int64_t k = 0; k < product.group; k += product.block())
      RoundToBytes(std::span(row).subspan(first + k, std::min(product.block(), product.group - k)));
  }
  Expected either = ThroughThen(call, exact, at, read);
  const Expected rounded = ThroughThen(call, ProductWith(row, call, at, read), at, read);
  either.range = either.range.value_or(Range()).With(rounded.range.value_or(Range()));
  return either;
}

}  // namespace skud
