#include "core/problem/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <span>
#include <vector>

#include "core/base/arithmetic.h"

namespace skud {
namespace {

constexpr int64_t kMaxSteps = 1 << 20;

// Contributes stride * x, for some x in [0, most].
struct Term {
  int64_t stride;
  int64_t most;
};

// The view's dimensions that move, with positive strides, largest first.
std::vector<Term> TermsOf(const Operand& view) {
  std::vector<Term> terms;
  for (int d = 0; d < view.rank(); ++d) {
    if (view.shape[d] > 1 && view.strides[d] != 0) {
      terms.push_back({std::abs(view.strides[d]), view.shape[d] - 1});
    }
  }
  std::ranges::sort(terms, std::greater(), &Term::stride);
  return terms;
}

int64_t Reach(std::span<const Term> terms) {
  int64_t reach = 0;
  for (const Term& term : terms) reach += term.stride * term.most;
  return reach;
}

bool MaySumTo(std::span<const Term> terms, int64_t target, int64_t& steps) {
  if (terms.empty() || target < 0) return target == 0;
  const auto [stride, most] = terms.front();
  const std::span<const Term> rest = terms.subspan(1);
  const int64_t least = CeilDiv(std::max<int64_t>(target - Reach(rest), 0), stride);
  for (int64_t x = least; x <= std::min(most, target / stride); ++x) {
    ++steps;
    if (steps > kMaxSteps || MaySumTo(rest, target - x * stride, steps)) return true;
  }
  return false;
}

}  // namespace

bool MayOverlapItself(const Operand& view) {
  if (view.elements() == 0) return false;
  if (view.elements() > view.end() - view.begin()) return true;
  for (int d = 0; d < view.rank(); ++d) {
    if (view.shape[d] > 1 && view.strides[d] == 0) return true;
  }
  // Two coordinates collide if their difference sums to zero. Say that its first nonzero term is
  // positive; the later ones lie in [-most, most], which is [0, 2 * most] moved by their reach.
  const std::vector<Term> terms = TermsOf(view);
  int64_t steps = 0;
  for (auto first = terms.begin(); first != terms.end(); ++first) {
    std::vector<Term> difference(first, terms.end());
    const int64_t target = Reach(std::span(difference).subspan(1)) - first->stride;
    for (Term& term : difference) term.most *= 2;
    difference.front().most = first->most - 1;
    if (MaySumTo(difference, target, steps)) return true;
  }
  return false;
}

bool MayCover(const Operand& view, int64_t position) {
  int64_t steps = 0;
  return view.elements() > 0 && MaySumTo(TermsOf(view), position - view.begin(), steps);
}

}  // namespace skud
