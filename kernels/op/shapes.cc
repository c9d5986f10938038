#include "kernels/op/shapes.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"

namespace skud {
namespace {

// Alignment is decided by sizes modulo the elements in a vector, of which there are at most this.
constexpr int64_t kPeriod = 32;

// Several blocks of any variant.
constexpr Size kMiniature{256 << 10, 1 << 19};

constexpr size_t kMaxDistinctExtents = 12;
constexpr int kMaxSteps = 256;

// Dims are counted from the last, as broadcasting does.
using Resize = std::function<int64_t(int64_t extent, int dim)>;

// About half, with the same alignment.
int64_t Halve(int64_t n) {
  return std::abs(n) < 2 * kPeriod ? n : n / (2 * kPeriod) * kPeriod + n % kPeriod;
}

// Dims that were contiguous with each other stay so. With `close_gaps`, other strides shrink too.
Operand Resized(const Operand& old, const Resize& resize, bool close_gaps) {
  Operand now = old;
  for (int d = 0; d < old.rank(); ++d) now.shape[d] = resize(old.shape[d], old.rank() - 1 - d);
  std::vector<int> order(old.rank());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int d) { return old.shape[d] <= 1 || old.strides[d] == 0; });
  std::ranges::sort(order, {}, [&](int d) { return std::abs(old.strides[d]); });

  int64_t old_span = 1;
  int64_t span = 1;
  int64_t behind = 0;
  for (const int d : order) {
    const int64_t old_stride = std::abs(old.strides[d]);
    int64_t stride = old_stride;
    if (old_stride == old_span) {
      stride = span;
    } else if (close_gaps) {
      stride = std::min(old_stride, span + 2 + FloorMod(old_stride - span - 2, kPeriod));
    }
    now.strides[d] = old.strides[d] < 0 ? -stride : stride;
    if (old.strides[d] < 0) behind += stride * (now.shape[d] - 1);
    old_span = old_stride * old.shape[d];
    span = stride * now.shape[d];
  }
  now.offset = behind + FloorMod(old.offset - behind, kPeriod);
  return now;
}

Problem Resized(Problem problem, const Resize& resize, bool close_gaps) {
  for (Operand& operand : problem.operands) operand = Resized(operand, resize, close_gaps);
  return problem;
}

// Equal extents change together, which keeps the operands' shapes in agreement.
Resize Replacing(int64_t from, int64_t to, std::optional<int> only = {}) {
  return [=](int64_t extent, int dim) {
    return extent == from && dim == only.value_or(dim) ? to : extent;
  };
}

// The largest first.
Dims DistinctExtents(const Problem& problem) {
  std::set<int64_t, std::greater<>> all;
  for (const Operand& operand : problem.operands)
    all.insert(operand.shape.begin(), operand.shape.end());
  Dims extents(all.begin(), all.upper_bound(3));
  extents.resize(std::min(extents.size(), kMaxDistinctExtents));
  return extents;
}

// Each of the attributes that is a list of numbers, such as a pad's amounts, halved in turn.
std::vector<Problem> WithHalvedAmounts(const Problem& problem) {
  std::vector<Problem> proposals;
  for (const auto& [name, text] : problem.attributes) {
    absl::StatusOr<Dims> amounts = ParseIntegers(text, ',');
    if (!amounts.ok() || name == "value") continue;
    std::ranges::transform(*amounts, amounts->begin(), Halve);
    proposals.emplace_back(problem).attributes[name] = absl::StrJoin(*amounts, ",");
  }
  return proposals;
}

// With that extent cut by 1, 2, 4 and so on.
std::vector<Problem> Trimmed(const Problem& problem, int64_t extent) {
  std::vector<Problem> proposals;
  for (int64_t cut = 1; cut <= kPeriod && 2 * cut < extent; cut *= 2)
    proposals.push_back(Resized(problem, Replacing(extent, extent - cut), /*close_gaps=*/false));
  return proposals;
}

}  // namespace

// The boldest first: amounts, which bound the extents; all extents at once; each alone; each in one
// dim only; and last the small steps, of which too many would be needed to get anywhere.
std::vector<Problem> SmallerThan(const Problem& problem, bool one_dim_at_a_time) {
  std::vector<Problem> proposals = WithHalvedAmounts(problem);
  const auto propose = [&](int64_t extent, int64_t shorter, std::optional<int> dim = {}) {
    if (shorter >= 2 && shorter < extent)
      proposals.push_back(Resized(problem, Replacing(extent, shorter, dim), /*close_gaps=*/true));
  };
  proposals.push_back(
      Resized(problem, [](int64_t extent, int) { return Halve(extent); }, /*close_gaps=*/true));
  const Dims extents = DistinctExtents(problem);
  for (const int64_t extent : extents) {
    for (const int64_t shorter : {Halve(extent), extent / 2 + 1, extent / 2})
      propose(extent, shorter);
  }
  for (const int64_t extent : extents) {
    for (int dim = 0; one_dim_at_a_time && dim < kMaxRank; ++dim)
      propose(extent, Halve(extent), dim);
  }
  for (const int64_t extent : extents) propose(extent, extent - kPeriod / 2);
  return proposals;
}

std::optional<Task> FirstAlike(const Task& task, std::vector<Problem> proposals,
                               const TaskTest& is_alike) {
  for (Problem& problem : proposals) {
    if (problem == task.call.problem) continue;
    absl::StatusOr<Task> other = MakeTaskLike(task, std::move(problem), task.wide_index);
    if (other.ok() && is_alike(*other)) return *std::move(other);
  }
  return std::nullopt;
}

Task Ragged(const Task& task) {
  const auto has_the_key = [&](const Task& other) { return other.key == task.key; };
  Task ragged = task;
  for (const int64_t extent : DistinctExtents(task.call.problem))
    ragged = FirstAlike(ragged, Trimmed(ragged.call.problem, extent), has_the_key).value_or(ragged);
  return ragged;
}

Task Shrunk(const Task& task, Size most, const TaskTest& is_alike) {
  const auto will_do = [&, group = GroupOf(task.key)](const Task& other) {
    return GroupOf(other.key) == group && is_alike(other);
  };
  Task small = task;
  for (int step = 0; step < kMaxSteps; ++step) {
    if (small.footprint_bytes() <= most.bytes && small.work() <= most.work) break;
    std::optional<Task> smaller =
        FirstAlike(small, small.computation->SmallerProblems(small.call), will_do);
    if (!smaller) break;
    small = *std::move(smaller);
  }
  return small;
}

Task Miniature(const Task& task, const TaskTest& is_alike) {
  return Shrunk(task, kMiniature, is_alike);
}

Operand WithShape(const Operand& operand, const Dims& shape) {
  return Resized(
      operand, [&](int64_t, int dim) { return shape.rbegin()[dim]; }, /*close_gaps=*/true);
}

Operand LastAlong(Operand operand, int dim, int64_t count) {
  if (dim < 0 || dim >= operand.rank() || operand.shape[dim] <= count) return operand;
  operand.offset += (operand.shape[dim] - count) * operand.strides[dim];
  operand.shape[dim] = count;
  return operand;
}

std::optional<Problem> LastRowOf(Problem problem, int first, int kept) {
  for (const auto& [name, text] : problem.attributes) {
    if (absl::StrContains(text, "iota(")) return std::nullopt;
  }
  for (Operand& operand : std::span(problem.operands).subspan(first)) {
    for (int d = 0; d < operand.rank(); ++d) {
      if (d != operand.rank() - 1 - kept) operand = LastAlong(operand, d);
    }
  }
  return problem;
}

}  // namespace skud
