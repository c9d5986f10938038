#pragma once

#include <cmath>

#include "kernels/ops/op.h"

namespace skud {

// A reference's sum: exact and wrapping for integers, and for floats with a bound on what any
// order of adding may lose.
class Sum {
 public:
  // When equal terms are added one after another their errors do not cancel. Kernels add in batches
  // of kBatch, so a long sum may be off by four ulps of itself for every kTermsPerUlp terms.
  static constexpr double kBatch = 8;
  static constexpr double kTermsPerUlp = 128;

  explicit Sum(Element element) : element_(element), is_float_(IsFloat(element)) {}

  void Add(Number term) {
    if (!is_float_) {
      integer_ += static_cast<int64_t>(term);
    } else if (const auto real = static_cast<double>(term); std::isfinite(real)) {
      finite_ += term;
      absolute_ += std::abs(real);
      ++count_;
    } else {
      special_ += real;
    }
  }

  // For a kernel that adds all the terms in one chain, with no batches.
  Expected ChainResult() const {
    Expected result = Result();
    result.magnitude *= kBatch;
    return result;
  }

  Expected Result() const {
    if (!is_float_) return {Wrapped(element_, integer_)};
    const auto finite = static_cast<double>(finite_);
    return {.value = finite + special_,
            .magnitude = absolute_ + std::abs(finite) * count_ / kTermsPerUlp};
  }

 private:
  Element element_;
  bool is_float_;
  __int128_t integer_ = 0;
  Number finite_ = 0;
  double special_ = 0;  // The infinities and NaNs.
  double absolute_ = 0;
  double count_ = 0;
};

}  // namespace skud
