#include <algorithm>
#include <map>

#include "kernels/chain/terms.h"
#include "kernels/op/sum.h"

// A chain's terms, walked with the ops' formulas. Each has a Range and not a value, so where an
// allowed error straddles a rounding or a comparison, both sides are right.

namespace skud {
namespace {

// What a fold comes to. A softmax has its row's largest element, and then its sum.
struct Folded {
  Range total;
  Range largest;
};

using Folds = std::map<int, Folded>;  // By term.

Number Reach(const Range& range) {
  const auto finite = [](Number x) { return std::isfinite(x) ? std::abs(x) : 0; };
  return std::max(finite(range.low), finite(range.high));
}

// A range's ends may each be off by `ulps` of themselves, and by `slack` more.
Range Loosened(const Range& range, Element type, Number ulps, Number slack = 0) {
  if (!range.has_numbers()) return range;
  const FloatLimits limits = LimitsOf(type);
  const auto around = [&](Number x) {
    return Range::Of(x).Widened(ulps * limits.epsilon * (std::abs(x) + limits.smallest_normal) +
                                slack);
  };
  return range.With(around(range.low)).With(around(range.high));
}

template <typename F>
Range OverCorners(const Range& a, const Range& b, F function) {
  Range result;
  for (const Number x : a.Corners()) {
    for (const Number y : b.Corners()) result = result.With(function(x, y));
  }
  return result;
}

class Walker {
 public:
  Walker(const Call& call, const ReadElement& read, Dims at, Folds& folds,
         const std::optional<Range>& first)
      : call_(call),
        terms_(TermsOf(call)),
        read_(read),
        at_(std::move(at)),
        folds_(folds),
        first_(first),
        values_(terms_.all.size()),
        is_rough_(std::ranges::any_of(terms_.all, [](const Term& term) {
          return term.kind == Term::Kind::kCast && term.element != term.type();
        })) {}

  const Range& ValueOf(int index) {
    std::optional<Range>& value = values_[index];
    return value ? *value : value.emplace(Compute(index));
  }

 private:
  Range Compute(int index) {
    const Term& term = terms_.all[index];
    const auto argument = [&](size_t i) { return ValueOf(term.arguments[i]); };
    switch (term.kind) {
      case Term::Kind::kOperand:
        if (first_ && term.index == 0) return *first_;
        return Range::Of(read_.number(term.index, PositionIn(call_.view(term.index))));
      case Term::Kind::kNumber:
        return Range::Of(term.number);
      case Term::Kind::kIota:
        return Range::Of(static_cast<Number>(at_[term.index]));
      case Term::Kind::kOp:
        return Applied(term, argument(0), argument(term.arguments.size() - 1));
      case Term::Kind::kWhere:
        return (argument(0).Contains(1) ? argument(1) : Range())
            .With(argument(0).Contains(0) ? argument(2) : Range());
      case Term::Kind::kCast:
        return argument(0).CastTo(term.element, !IsFloat(terms_.all[term.arguments[0]].element));
      case Term::Kind::kSoftmax: {
        const Folded& row = FoldOf(index);
        return Quotient(Weight(argument(0), row.largest, term.type()), row.total, term.type(), 2);
      }
      default:
        return FoldOf(index).total;
    }
  }

  int64_t PositionIn(const Operand& view) const {
    int64_t position = view.offset;
    for (int d = 0; d < view.rank(); ++d) {
      if (view.shape[d] > 1) position += at_[at_.size() - view.rank() + d] * view.strides[d];
    }
    return position;
  }

  Range Applied(const Term& term, const Range& a, const Range& b) const {
    const Element type = terms_.all[term.arguments[0]].type();
    const Formula& formula = term.op->formula;
    const Function function = term.op->function;
    const bool is_unary = term.arguments.size() == 1;
    const Range other = is_unary ? Range::Of(0) : b;
    Range result;
    if (IsFloat(type)) {
      result = OverCorners(a, other, [&](Number x, Number y) {
        return formula.real(static_cast<double>(x), static_cast<double>(y));
      });
    } else {
      const bool is_point = !a.is_wide() && !other.is_wide();
      result = OverCorners(a, other, [&](Number x, Number y) {
        const __int128_t exact = formula.integer(static_cast<int64_t>(x), static_cast<int64_t>(y));
        // A Number does not hold every product.
        return static_cast<Number>(is_point ? static_cast<int64_t>(exact) : exact);
      });
    }
    if (function == Function::kEq || function == Function::kNe) {
      const bool may_be_equal = a.low <= b.high && b.low <= a.high;
      return may_be_equal ? result.With(function == Function::kEq ? 1 : 0) : result;
    }
    if (IsFloat(term.type())) result = WithErrors(function, result, a, other, type);
    return result.CastTo(term.type(), !IsFloat(type));
  }

  // IEEE arithmetic needs nothing here, since rounding keeps the order of a range's ends.
  Range WithErrors(Function function, Range result, const Range& a, const Range& b,
                   Element type) const {
    using enum Function;
    if (function == kPow && a.low < 0 && b.is_wide()) return Range::Anything();
    // A base of 1 gives 1 even for an exponent of NaN or infinity, unlike its neighbours.
    if (function == kPow && a.is_wide() && (a.Contains(1) || a.Contains(-1)))
      result = result.With(1);
    // It may turn between the corners, but no faster than this.
    if (a.is_wide() && (function == kSin || function == kCos || function == kGelu ||
                        function == kGeluTanh || function == kSilu)) {
      const Number width = a.high - a.low;
      if (std::isinf(width)) return Range::Anything();
      result = result.Widened(std::min(width * width / 4, Number{2}));
    }
    const Number epsilon = LimitsOf(type).epsilon;
    switch (function) {
      case kDiv:
      case kReciprocal:
        return is_rough_ ? Loosened(result, type, 2) : result;
      case kRelu:
      case kMinimum:
      case kMaximum:
        return result.WithEitherZero();
      case kRsqrt:
        return Loosened(result, type, 3);
      case kGelu:  // Its 1 + f(x) loses ulps of its input.
        return Loosened(result, type, 8,
                        std::min<Number>(Reach(a), 8) * (4 * epsilon + (is_rough_ ? 0x1p-14L : 0)));
      case kGeluTanh:
      case kSilu:
      case kSigmoid:
        return Loosened(result, type, 8, 4 * epsilon * std::min<Number>(Reach(a), 16));
      default:
        return IsApproximate(function) ? Loosened(result, type, 8) : result;
    }
  }

  static Range Weight(const Range& x, const Range& largest, Element type) {
    const Range gap = OverCorners(x, largest, std::minus()).CastTo(type, false);
    const Range weight = OverCorners(gap, Range::Of(0), [](Number power, Number) {
      return std::exp(static_cast<double>(power));
    });
    return Loosened(weight, type, 16 + 2 * std::min<Number>(Reach(gap), 1000));
  }

  Range Quotient(const Range& a, const Range& b, Element type, Number ulps) const {
    return Loosened(OverCorners(a, b, std::divides()), type, ulps + (is_rough_ ? 2 : 0))
        .CastTo(type, false);
  }

  template <typename Visit>
  void ForEachOfRow(int term, Visit visit) const {
    Walker along = *this;
    for (int64_t i = 0; i < call_.terms; ++i) {
      along.at_[call_.attributes.dim] = i;
      std::ranges::fill(along.values_, std::nullopt);
      visit(along.ValueOf(term));
    }
  }

  Range Extreme(int term, bool is_largest) const {
    const Number worst = is_largest ? -INFINITY : INFINITY;
    const auto better = [&](Number a, Number b) {
      return is_largest ? std::max(a, b) : std::min(a, b);
    };
    Range best = Range::Of(worst);
    bool is_nan = false;
    ForEachOfRow(term, [&](const Range& x) {
      is_nan = is_nan || !x.has_numbers();
      best = {better(best.low, x.low), better(best.high, x.high), best.may_be_nan || x.may_be_nan};
    });
    if (is_nan) return Range::Of(NAN);
    return IsFloat(terms_.all[term].type()) ? best.WithEitherZero() : best;
  }

  template <typename Map>
  Range Total(int term, Map map) const {
    const Element type = terms_.all[term].type();
    const Element wide = IsFloat(type) ? type : Element::kI64;
    Sum sums[] = {Sum(wide), Sum(wide)};
    bool is_nan = false;
    bool is_vague = false;
    Range total;
    ForEachOfRow(term, [&](const Range& value) {
      const Range x = map(value);
      is_nan = is_nan || !x.has_numbers();
      is_vague = is_vague || (x.is_wide() && std::isinf(x.high - x.low));
      total.may_be_nan = total.may_be_nan || x.may_be_nan;
      sums[0].Add(x.low);
      sums[1].Add(x.high);
    });
    if (is_nan) return Range::Of(NAN);
    for (const Sum& sum : sums) {
      const Expected end = sum.Result();
      // Where the terms could overflow in some order, nothing is settled.
      if (is_vague || (IsFloat(type) && end.magnitude > LimitsOf(type).largest))
        return Range::Anything();
      total = total.With(
          end.value
              ? Range::Of(*end.value).Widened(kMathUlps * LimitsOf(type).epsilon * end.magnitude)
              : Range::Of(Decode(wide, end.bits)));
    }
    return (IsFloat(type) ? total.WithEitherZero() : total).CastTo(type, !IsFloat(type));
  }

  const Folded& FoldOf(int index) const {
    if (const auto known = folds_.find(index); known != folds_.end()) return known->second;
    const Term& term = terms_.all[index];
    const int of = term.arguments[0];
    Folded folded;
    if (term.kind == Term::Kind::kSoftmax) {
      folded.largest = Extreme(of, /*is_largest=*/true);
      folded.total =
          Total(of, [&](const Range& x) { return Weight(x, folded.largest, term.type()); });
    } else if (term.kind == Term::Kind::kMax || term.kind == Term::Kind::kMin) {
      folded.total = Extreme(of, term.kind == Term::Kind::kMax);
    } else {
      folded.total = Total(of, std::identity());
    }
    if (term.kind == Term::Kind::kMean)
      folded.total =
          Quotient(folded.total, Range::Of(static_cast<Number>(call_.terms)), term.type(), 1);
    return folds_[index] = folded;
  }

  const Call& call_;
  const Terms& terms_;
  const ReadElement& read_;
  Dims at_;
  Folds& folds_;
  const std::optional<Range>& first_;
  std::vector<std::optional<Range>> values_;
  // A chain that rounds to 16 bits or fewer may use the approximations of precision.md.
  bool is_rough_;
};

}  // namespace

Expected FusedReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  return ChainReference(call, slot, at, read, std::nullopt);
}

Expected ChainReference(const Call& call, int slot, const Dims& at, const ReadElement& read,
                        const std::optional<Range>& first) {
  using Rows = std::map<Dims, Folds>;
  if (!read.memo.has_value()) read.memo = Rows();
  const Dims place = at.empty() ? Dims{0} : at;
  Dims row = place;
  row[call.attributes.dim] = 0;
  Folds none;
  Walker walker(call, read, place, call.terms != 1 ? std::any_cast<Rows&>(read.memo)[row] : none,
                first);

  const Terms& terms = TermsOf(call);
  const int index = terms.outputs[slot - call.operand_count()].term;
  const Term& term = terms.all[index];
  const Range unrounded =
      walker.ValueOf(term.kind == Term::Kind::kCast ? term.arguments[0] : index);
  Expected expected{
      .magnitude = FiniteMagnitude(static_cast<double>(unrounded.high - unrounded.low)),
      .range = walker.ValueOf(index)};
  if (IsFloat(term.element) && Bits(term.element) > 8)
    expected.value = static_cast<double>(unrounded.low / 2 + unrounded.high / 2);
  return expected;
}

}  // namespace skud
