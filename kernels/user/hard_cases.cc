#include "kernels/user/hard_cases.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "core/base/arithmetic.h"
#include "kernels/op/shapes.h"
#include "kernels/op/test_inputs.h"
#include "kernels/user/user_op.h"

namespace skud {
namespace {

// Where in its key a symbol is wanted.
struct Aim {
  int64_t value;
  bool is_ragged = false;  // Then it should be odd, and unlike the others, if any near it is.
};

// Those near the aim, and then those that a restriction on its multiples would leave.
Dims ValuesNear(Aim aim, int64_t own, const Dims& symbols) {
  Dims values;
  for (int64_t gap = 0; gap <= 8; ++gap)
    values.insert(values.end(), {aim.value - gap, aim.value + gap});
  for (int64_t step = 16; step <= aim.value; step *= 2)
    values.insert(values.end(), {RoundUp(aim.value, step) - step, RoundUp(aim.value + 1, step)});
  std::erase_if(values,
                [&](int64_t value) { return value < 1 || (aim.is_ragged && value == own); });
  if (!aim.is_ragged) return values;
  std::ranges::stable_sort(values, {}, [&](int64_t value) {
    return std::pair(value % 2 == 0, std::ranges::count(symbols, value) > 0);
  });
  return values;
}

// A restriction may tie equal symbols, so they are also moved together.
Task WithSymbolsNear(const Task& task, const std::function<Aim(size_t symbol, int64_t own)>& aim) {
  const auto has_the_key = [&](const Task& other) { return other.key == task.key; };
  Task sibling = task;
  for (size_t s = 0; s < SymbolsOf(task.call).size(); ++s) {
    const int64_t own = SymbolsOf(task.call)[s];
    std::vector<Problem> proposals;
    for (const bool together : {false, true}) {
      for (const int64_t value : ValuesNear(aim(s, own), own, SymbolsOf(sibling.call))) {
        if (value == SymbolsOf(sibling.call)[s]) break;
        Dims symbols = SymbolsOf(sibling.call);
        if (together) std::ranges::replace(symbols, own, value);
        symbols[s] = value;
        if (absl::StatusOr<Problem> problem = WithSymbols(sibling.call, symbols); problem.ok())
          proposals.push_back(*std::move(problem));
      }
    }
    sibling = FirstAlike(sibling, std::move(proposals), has_the_key).value_or(sibling);
  }
  return sibling;
}

int64_t Largest(int64_t own) { return RoundedUp({own})[0]; }
int64_t Smallest(int64_t own) { return Largest(own) / 2 + 1; }

// What is put among an operand's random values.
std::vector<double> SingularValues(const Call& call, int slot, Values values) {
  const auto [least, greatest] = RangeOf(call, slot);
  const bool is_float = IsFloat(PartOf(call.view(slot).element));
  if (values == Values::kEdges) {
    if (least > 0 || greatest < 0) return {least, greatest};
    return {least, greatest, 0, 0, least < 0 && is_float ? -0.0 : 0};
  }
  // A scalar stays finite, or it would hide all else.
  if (!AreSingular(values) || !is_float || call.view(slot).elements() < 2 ||
      !UserOpOf(call).definition.operands[slot].range.empty())
    return {};
  if (values == Values::kNans) return {NAN};
  return {INFINITY, -INFINITY};
}

}  // namespace

Task LowSibling(const Task& task) {
  return WithSymbolsNear(task, [](size_t, int64_t own) { return Aim{Smallest(own), true}; });
}

std::vector<Task> SiblingsAcrossTheKey(const Task& task) {
  std::vector<Task> siblings;
  std::set<Dims> seen{SymbolsOf(task.call)};
  const auto add = [&](Task other) {
    if (seen.insert(SymbolsOf(other.call)).second) siblings.push_back(std::move(other));
  };
  add(LowSibling(task));
  add(WithSymbolsNear(task, [](size_t, int64_t own) { return Aim{own, true}; }));
  add(WithSymbolsNear(task, [](size_t, int64_t own) { return Aim{Largest(own), true}; }));
  add(WithSymbolsNear(task, [](size_t, int64_t own) { return Aim{Largest(own)}; }));
  // Each is largest alone, since there may be no room for all at once; and then none is.
  for (size_t alone = 0; alone <= SymbolsOf(task.call).size(); ++alone) {
    add(WithSymbolsNear(task, [&](size_t symbol, int64_t own) {
      return Aim{symbol == alone ? Largest(own) : Smallest(own)};
    }));
  }
  std::ranges::stable_sort(siblings, {}, &Task::footprint_bytes);
  return siblings;
}

std::string PatternInRange(const Call& call, int slot, Values values) {
  const Operand& view = call.view(slot);
  const Element part = PartOf(view.element);
  const auto [least, greatest] = RangeOf(call, slot);
  const std::vector<double> singular = SingularValues(call, slot, values);
  const int64_t count =
      std::min(kPatternLength * Bits(view.element), 8 * view.storage_bytes()) / Bits(part);
  std::mt19937_64 random(slot);
  std::string pattern;
  for (int64_t i = 0, singulars = 0; i < count; ++i) {
    const double share = std::ldexp(static_cast<double>(random() >> 11), -53);
    double value = least + (IsFloat(part) ? share * (greatest - least)
                                          : std::floor(share * (greatest - least + 1)));
    const bool is_dense = values == Values::kEdges || i <= count / 4;
    if (!singular.empty() && (i == count - 1 || random() % (is_dense ? 4 : 256) == 0))
      value = singular[(singular.size() - 1 + singulars++) % singular.size()];
    const ElementBits bits = Encode(part, value).value_or(ElementBits{});
    pattern.append(reinterpret_cast<const char*>(bits.data()), Bits(part) / 8);
  }
  return pattern;
}

}  // namespace skud
