#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "kernels/chain/chain.h"
#include "kernels/op/computation.h"
#include "kernels/op/op.h"
#include "kernels/op/test_inputs.h"

namespace skud {

// An elementwise chain that finishes each element of a product, whose value is `y`. A kernel names
// an element by its column, along the last dim, and by its row, which counts through all the
// others.
struct Then {
  static constexpr int kAnyStep =
      2;  // For a tensor whose step from column to column is not 0 or 1.

  bool is_identity() const { return chain.operations.empty(); }
  // Whether each tensor has one stride from row to row.
  bool is_flat() const { return chain.outer[0] * chain.outer[1] == 1; }
  // Whether a kernel has to fetch that tensor of the chain.
  bool Reads(size_t tensor) const {
    return !chain.tensors[tensor].is_written() && static_cast<int>(tensor) != product;
  }
  // Its part of a key. Empty for the identity.
  std::string structure() const;

  Element element = Element::kF32;  // Of the result.
  // It has three outer dims. Its last tensor stands for the result, and the others have the slots
  // of the product's call.
  Chain chain{.outer = {1, 1, 1}};
  int product = -1;  // The tensor that stands for `y`, if any does.
};

// then=, in= and let=, for a signature.
std::vector<Signature::Attribute> WithThen(std::vector<Signature::Attribute> attributes);

// Reads those into a call that has its output.
absl::Status CheckThen(const AttributeReader& reader, Call& call);

// The same for a chain that is the op's own, over the operands from `first` on.
absl::Status SetThen(Call& call, int first, const std::string& names, const std::string& let,
                     const std::string& expression);

// Whether the problem has a then=.
bool StatesThen(const Call& call);

Then ThenOf(const Call& call);

// What becomes of the reference's sum for the element at `at`, under any then=. It has a range.
Expected ThroughThen(const Call& call, const Expected& sum, const Dims& at,
                     const ReadElement& read);

// A product of operands 0 and 1. Under a then=, its test inputs keep `y` near 1, where activations
// bend, and a result that differs from the plain variant's may still be right.
template <typename Form>
class ProductOf : public ComputationOf<Form> {
 public:
  using ComputationOf<Form>::ComputationOf;

  std::string InputPattern(const Call& call, int slot, Values values) const override {
    const double scale =
        slot == 1 && StatesThen(call)
            ? 1 / (7 * std::sqrt(std::clamp(static_cast<double>(call.terms), 1.0, 1e5)))
            : 1;
    return RandomPattern(call, slot, values, /*is_computed=*/true, scale);
  }

  Tolerance ToleranceOf(const Call& call,
                        const Computation::Comparison& comparison) const override {
    if (!StatesThen(call) || comparison.values == Values::kSpecial)
      return this->ToleranceOfSums(call, comparison);
    const Tolerance rounding = this->ToleranceOfRounding(call, comparison.slot);
    return {rounding.relative, rounding.relative > 0 ? 2 * comparison.median_magnitude : 0};
  }

  std::optional<Computation::Recheck> RecheckOf(
      const Call& call, const Computation::Comparison& /*comparison*/) const override {
    return StatesThen(call) && !call.is_bit_stable() ? std::optional(Computation::Recheck{})
                                                     : std::nullopt;
  }
};

}  // namespace skud
