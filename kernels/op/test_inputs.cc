#include "kernels/op/test_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

namespace skud {

std::string RandomPattern(const Call& call, int slot, Values values, bool is_computed,
                          double scale) {
  const bool special_values = values == Values::kSpecial;
  const Operand& view = call.view(slot);
  const int element_bytes = std::max(Bits(view.element) / 8, 1);
  const bool is_computed_float = is_computed && IsFloat(view.element);
  static constexpr std::array<double, 5> kSpecials{NAN, INFINITY, -INFINITY, 0.0, -0.0};

  std::mt19937_64 random(2 * slot + (special_values ? 1 : 0));
  // Some long rows should have a special value, and not all.
  const int64_t rarity = std::clamp<int64_t>(2 * call.terms, 8, kPatternLength / 4);
  const std::optional<int64_t> index_limit = call.tensors[slot].index_limit;
  std::string pattern;
  for (int64_t i = 0; i < std::min(kPatternLength, view.storage_bytes() / element_bytes); ++i) {
    ElementBits bits{random(), random()};  // What is only moved may have any bits, even a NaN's.
    if (view.element == Element::kBool) bits[0] &= 1;
    if (index_limit) {
      const std::array<int64_t, 3> bad{-1, *index_limit, std::numeric_limits<int32_t>::min()};
      bits[0] =
          special_values && random() % 8 == 0 ? bad[random() % bad.size()] : bits[0] % *index_limit;
    }
    if (is_computed_float) {
      double value =
          (1 + 3 * std::ldexp(static_cast<double>(bits[0]), -64)) * (bits[1] % 2 == 0 ? 1 : -1);
      // A broadcast scalar stays finite, or it would hide all else.
      if (special_values && view.elements() > 1 && random() % rarity == 0)
        value = kSpecials[random() % kSpecials.size()];
      // No power of two, so that each step rounds. Products of it must fit the element.
      if (values == Values::kLevel) value = view.element == Element::kF16 ? 0.1 : 100.1;
      bits = Encode(view.element, value * scale).value_or(bits);
    }
    pattern.append(reinterpret_cast<const char*>(bits.data()), element_bytes);
  }
  return pattern;
}

std::vector<Dims> SamplesWithEdges(const Call& call, const Dims& shape) {
  constexpr int64_t kMaxWholeElements = 2048;
  // Long sums get fewer samples, so that all take about this many reads.
  constexpr int64_t kReads = 1 << 21;
  const int64_t count = Product(shape);
  std::vector<Dims> samples;
  const int64_t affordable = kReads / std::max<int64_t>(call.terms, 1);
  if (count <= std::clamp<int64_t>(affordable, 2, kMaxWholeElements)) {
    for (int64_t i = 0; i < count; ++i) samples.push_back(Unravel(i, shape));
    return samples;
  }
  std::mt19937_64 random(count);
  const auto below = [&](int64_t n) {
    return static_cast<int64_t>(random() % std::max<int64_t>(n, 1));
  };
  samples = {Unravel(0, shape), Unravel(count - 1, shape)};
  for (int i = 0; i < std::min(affordable, kMaxSamples); ++i) {
    Dims& at = samples.emplace_back(Unravel(below(count), shape));
    // Half lie at or within the edges of the output, or of an operand placed in it.
    const Dims& box = call.view(static_cast<int>(below(std::ssize(call.tensors)))).shape;
    if (i % 2 == 0 || box.size() != shape.size()) continue;
    const bool is_placed = call.attributes.amounts.size() == shape.size() && box != shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      const std::array<int64_t, 6> choices{-1, 0, below(box[d]), below(box[d]), box[d] - 1, box[d]};
      const int64_t start = is_placed ? call.attributes.amounts[d] % shape[d] : 0;
      at[d] = std::clamp<int64_t>(start + choices[below(std::ssize(choices))], 0, shape[d] - 1);
    }
  }
  return samples;
}

}  // namespace skud
