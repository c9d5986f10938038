#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/attention/attention.h"

namespace skud {

Expected AttentionReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  const Attention& attention = AttentionOf(call);
  const int64_t batch = at[0];
  const int64_t head = at[attention.has_heads_last ? 2 : 1];
  const int64_t query = at[attention.has_heads_last ? 1 : 2];
  const auto number = [&](const Access& access, std::initializer_list<int64_t> place) {
    return static_cast<double>(read.number(
        access.slot,
        std::inner_product(place.begin(), place.end(), access.strides.begin(), access.origin)));
  };
  int64_t keys = attention.keys;
  if (attention.lengths)
    keys = std::clamp<int64_t>(static_cast<int64_t>(number(*attention.lengths, {batch})), 0, keys);
  if (attention.causal == Attention::Causal::kStart) keys = std::min(keys, query + 1);
  if (attention.causal == Attention::Causal::kEnd) keys -= attention.queries - 1 - query;

  std::vector<std::pair<double, double>> seen;  // Each score, with its value.
  double largest = -INFINITY;
  double reach = 0;  // Of the terms of any score, whose errors become relative ones of the weights.
  for (int64_t key = 0; key < keys; ++key) {
    double bias = attention.mask ? number(*attention.mask, {batch, head, query, key}) : 0;
    if (attention.mask && attention.mask->element == Element::kBool)
      bias = bias != 0 ? 0 : -INFINITY;
    if (bias == -INFINITY) continue;
    double score = 0;
    double terms = FiniteMagnitude(bias);
    for (int64_t d = 0; d < attention.depth; ++d) {
      const double term = attention.scale * number(attention.q, {batch, head, query, d}) *
                          number(attention.k, {batch, head / attention.group(), key, d});
      score += term;
      terms += FiniteMagnitude(term);
    }
    if (std::isnan(score + bias)) return {.value = NAN};
    seen.emplace_back(score + bias,
                      number(attention.v, {batch, head / attention.group(), key, at[3]}));
    largest = std::max(largest, score + bias);
    reach = std::max(reach, terms);
  }
  if (largest == -INFINITY) return {.value = 0};

  double total = 0;
  double sum = 0;
  double absolute = 0;
  for (const auto& [score, value] : seen) {
    const double weight = std::exp(score - largest);
    total += weight;
    sum += weight * value;
    absolute += FiniteMagnitude(weight * value);
  }
  const double ulps = 8 + reach + std::sqrt(static_cast<double>(seen.size())) / 4;
  return {.value = sum / total, .magnitude = FiniteMagnitude(absolute / total * ulps)};
}

}  // namespace skud
