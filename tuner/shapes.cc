#include "tuner/shapes.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "core/text.h"

namespace skud {
namespace {

// Alignment is decided by sizes modulo the elements in a vector, of which there are at most this.
constexpr int64_t kPeriod = 32;

// Several blocks of any variant.
constexpr int64_t kMiniatureBytes = 256 << 10;

constexpr size_t kMaxDistinctExtents = 12;
constexpr int kMaxPasses = 64;

using Resize = std::function<int64_t(int64_t)>;

// About half, with the same alignment.
int64_t Halve(int64_t n) {
  return std::abs(n) < 2 * kPeriod ? n : n / (2 * kPeriod) * kPeriod + n % kPeriod;
}

// Dims that were contiguous with each other stay so. With `close_gaps`, other strides shrink too.
Operand Resized(const Operand& old, const Resize& resize, bool close_gaps) {
  Operand now = old;
  std::ranges::transform(old.shape, now.shape.begin(), resize);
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
Resize Replacing(int64_t from, int64_t to) {
  return [=](int64_t extent) { return extent == from ? to : extent; };
}

// The largest first.
Dims DistinctExtents(const Task& task) {
  std::set<int64_t, std::greater<>> all;
  for (const Operand& operand : task.call.problem.operands)
    all.insert(operand.shape.begin(), operand.shape.end());
  Dims extents(all.begin(), all.upper_bound(3));
  extents.resize(std::min(extents.size(), kMaxDistinctExtents));
  return extents;
}

// Replaces `task` by the task of `problem`, if that is valid, different, and still alike by
// `identity`.
bool TryMove(Task& task, Problem problem, std::string (*identity)(const Key&)) {
  if (problem == task.call.problem) return false;
  absl::StatusOr<Task> moved = MakeTask(std::move(problem), task.device, task.lowered.wide_index);
  if (!moved.ok() || identity(moved->key) != identity(task.key)) return false;
  task = *std::move(moved);
  return true;
}

bool Shrink(Task& task) {
  bool moved = false;
  for (const auto& [name, text] : std::map(task.call.problem.attributes)) {
    absl::StatusOr<Dims> numbers = ParseIntegers(text, ',');
    if (!numbers.ok() || name == "value") continue;
    std::ranges::transform(*numbers, numbers->begin(), Halve);
    Problem problem = task.call.problem;
    problem.attributes[name] = absl::StrJoin(*numbers, ",");
    moved = TryMove(task, problem, GroupOf) || moved;
  }
  if (TryMove(task, Resized(task.call.problem, Halve, /*close_gaps=*/true), GroupOf)) return true;
  for (const int64_t extent : DistinctExtents(task)) {
    for (const int64_t shorter :
         {Halve(extent), extent / 2 + 1, extent / 2, extent - kPeriod / 2}) {
      if (shorter < 2 || shorter >= extent) continue;
      if (TryMove(task, Resized(task.call.problem, Replacing(extent, shorter), true), GroupOf))
        return true;
    }
  }
  return moved;
}

}  // namespace

Task Ragged(const Task& task) {
  Task ragged = task;
  for (const int64_t extent : DistinctExtents(task)) {
    for (int64_t cut = 1; cut <= kPeriod && 2 * cut < extent; cut *= 2) {
      const Problem problem = Resized(ragged.call.problem, Replacing(extent, extent - cut), false);
      if (TryMove(ragged, problem, ToString)) break;
    }
  }
  return ragged;
}

Task Miniature(const Task& task) {
  Task small = task;
  for (int pass = 0; pass < kMaxPasses && FootprintBytes(small) > kMiniatureBytes; ++pass) {
    if (!Shrink(small)) break;
  }
  return small;
}

int64_t FootprintBytes(const Task& task) {
  // Saturates well short of overflow, however many huge tensors there are.
  int64_t bytes = 0;
  for (const Tensor& tensor : task.call.tensors) {
    bytes = std::min(bytes + tensor.view.storage_bytes(), int64_t{1} << 60);
  }
  return bytes;
}

}  // namespace skud
