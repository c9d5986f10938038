#include "kernels/fold/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/op/sum.h"

namespace skud {
namespace {

// The row of the input that an output element comes from.
class Row {
 public:
  Row(const Call& call, const Dims& at, const ReadElement& read)
      : x_(call.view(0)), folded_(call.attributes.dims), read_(read) {
    const bool is_reduced = call.op->category == Category::kReduction;
    auto next = at.begin();
    for (int d = 0; d < x_.rank(); ++d) {
      const bool is_folded = std::ranges::count(folded_, d) > 0;
      if (is_folded && !is_reduced) place_ = *next++;
      first_.push_back(is_folded ? 0 : *next++);
    }
  }

  // Of the output element along the row, for an op that keeps the shape.
  int64_t place() const { return place_; }
  Number own() const {
    return read_.number(
        0, x_.PositionOf(first_) + (folded_.empty() ? 0 : place_ * x_.strides[folded_[0]]));
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    Walk(0, x_.PositionOf(first_), visit);
  }

 private:
  template <typename Visit>
  void Walk(size_t level, int64_t position, Visit& visit) const {
    if (level == folded_.size()) return visit(read_.number(0, position));
    for (int64_t i = 0; i < x_.shape[folded_[level]]; ++i)
      Walk(level + 1, position + i * x_.strides[folded_[level]], visit);
  }

  const Operand& x_;
  const Dims& folded_;
  const ReadElement& read_;
  Dims first_;
  int64_t place_ = 0;
};

// The first extreme and its place, where a NaN is more extreme than any number.
template <typename Beats>
std::pair<Number, uint64_t> Extreme(const Row& row, Beats beats) {
  std::pair<Number, uint64_t> best;
  uint64_t i = 0;
  row.ForEach([&](Number x) {
    if (i == 0 || beats(x, best.first) || (std::isnan(x) && !std::isnan(best.first))) best = {x, i};
    ++i;
  });
  return best;
}

Expected Chosen(const Call& call, Number x) {
  if (IsFloat(call.element)) return {.value = static_cast<double>(x)};
  return {Wrapped(call.element, static_cast<int64_t>(x))};
}

// The row's largest element, and the logarithm of the sum of exp(x - largest).
std::pair<double, double> Exponentials(const Row& row) {
  const auto largest = static_cast<double>(Extreme(row, std::greater()).first);
  double sum = 0;
  row.ForEach([&](Number x) { sum += std::exp(static_cast<double>(x) - largest); });
  return {largest, std::log(sum)};
}

// The ulps by which a sum of this many positive terms may be off, and a few more for what is done
// with it.
double Ulps(const Call& call) { return 16 + Sum::UlpsOfChain(static_cast<double>(call.terms)); }

Expected Normalised(const Call& call, const Dims& at, const ReadElement& read, bool centred) {
  const Row row(call, at, read);
  Number mean = 0;
  Number squares = 0;
  if (centred) {
    const Number own = row.own();
    row.ForEach([&](Number x) { mean += x - own; });
    mean = own + mean / static_cast<Number>(call.terms);
  }
  row.ForEach([&](Number x) { squares += (x - mean) * (x - mean); });
  const Number scale =
      1 / std::sqrt(squares / static_cast<Number>(call.terms) + call.attributes.value);
  const Number normal = (row.own() - mean) * scale;
  const Number weight = Decode(call.element, read(1, {row.place()}));
  const Number bias = centred ? Decode(call.element, read(2, {row.place()})) : 0;
  // An error in the mean is scaled up with the row, and upsets the scale in turn. The mean of a
  // constant row must be exact.
  const Number reach = centred && squares != 0 ? (std::abs(row.own()) + std::abs(mean) + 4) *
                                                     scale * (1 + std::abs(normal))
                                               : normal;
  return {.value = static_cast<double>(normal * weight + bias),
          .magnitude = FiniteMagnitude(static_cast<double>(reach * weight)) * Ulps(call) / 2 +
                       FiniteMagnitude(static_cast<double>(bias))};
}

}  // namespace

Expected SumReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  Sum sum(call.view(slot).element);
  Row(call, at, read).ForEach([&](Number x) { sum.Add(x); });
  return sum.Result();
}

Expected MeanReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  const Expected sum = SumReference(call, slot, at, read);
  const auto count = static_cast<double>(call.terms);
  return {.value = sum.value.value_or(0) / count,
          .magnitude = sum.magnitude / std::max(count, 1.0)};
}

Expected CumsumReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Row row(call, at, read);
  Sum sum(call.element);
  int64_t i = 0;
  row.ForEach([&](Number x) {
    if (i++ <= row.place()) sum.Add(x);
  });
  return sum.Result();
}

Expected MaxReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return Chosen(call, Extreme(Row(call, at, read), std::greater()).first);
}

Expected MinReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return Chosen(call, Extreme(Row(call, at, read), std::less()).first);
}

Expected ArgmaxReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return {{Extreme(Row(call, at, read), std::greater()).second, 0}};
}

Expected ArgminReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return {{Extreme(Row(call, at, read), std::less()).second, 0}};
}

Expected LogsumexpReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  const auto [largest, log_sum] = Exponentials(Row(call, at, read));
  return {.value = std::isinf(largest) ? largest : largest + log_sum, .magnitude = Ulps(call)};
}

Expected LogSoftmaxReference(const Call& call, int /*slot*/, const Dims& at,
                             const ReadElement& read) {
  const Row row(call, at, read);
  const auto [largest, log_sum] = Exponentials(row);
  return {.value = static_cast<double>(row.own()) - largest - log_sum, .magnitude = Ulps(call)};
}

Expected SoftmaxReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  const double value = std::exp(LogSoftmaxReference(call, slot, at, read).value.value_or(0));
  return {.value = value, .magnitude = FiniteMagnitude(value) * Ulps(call)};
}

Expected RmsNormReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return Normalised(call, at, read, /*centred=*/false);
}

Expected LayerNormReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  return Normalised(call, at, read, /*centred=*/true);
}

}  // namespace skud
