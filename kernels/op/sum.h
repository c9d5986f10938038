#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/op/reference.h"

namespace skud {

// A reference's sum: exact and wrapping for integers, and for floats with a bound on what any
// order of adding may lose.
class Sum {
 public:
  // When equal terms are added one after another their errors do not cancel. Kernels add in batches
  // of kBatch, so a long sum may be off by four ulps of itself for every kTermsPerUlp terms. Past
  // kLongestChain they must add in a way whose error grows no more.
  static constexpr double kBatch = 8;
  static constexpr double kTermsPerUlp = 128;
  static constexpr double kLongestChain = 2048;

  static double UlpsOfChain(double terms) { return std::min(terms, kLongestChain) / kTermsPerUlp; }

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

  Expected Result() const { return Bounded(UlpsOfChain(count_), 1); }

  // For a kernel that adds with no batches.
  Expected UnbatchedResult() const { return Bounded(UlpsOfChain(count_), kBatch); }

  // For one that must add all the terms in one chain, however long.
  Expected ChainResult() const { return Bounded(count_ / kTermsPerUlp, kBatch); }

 private:
  Expected Bounded(double ulps, double factor) const {
    if (!is_float_) return {Wrapped(element_, integer_)};
    const auto finite = static_cast<double>(finite_);
    return {.value = finite + special_,
            .magnitude = factor * (absolute_ + std::abs(finite) * ulps)};
  }

  Element element_;
  bool is_float_;
  __int128_t integer_ = 0;
  Number finite_ = 0;
  double special_ = 0;  // The infinities and NaNs.
  double absolute_ = 0;
  double count_ = 0;
};

}  // namespace skud
