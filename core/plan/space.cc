#include "core/plan/space.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace skud {
namespace {

// A parameter with more values has as neighbours only those 1, 2, 4 and so on places away.
constexpr int kMostAdjacentValues = 32;

std::string TextOf(const Space::Parameter& parameter, size_t place) {
  return parameter.texts.empty() ? absl::StrCat(static_cast<int>(parameter.values[place]))
                                 : parameter.texts[place];
}

// Whether it meets the restrictions that its first `count` values have just settled.
bool MeetsThoseOf(const Space& space, const Point& point, size_t count) {
  return std::ranges::all_of(space.restrictions, [&](const Space::Restriction& restriction) {
    return restriction.reads != count || restriction.holds(point);
  });
}

void Complete(const Space& space, Point& point, size_t chosen, std::vector<Point>& all) {
  if (!MeetsThoseOf(space, point, chosen)) return;
  if (chosen == point.size()) return all.push_back(point);
  for (point[chosen] = 0; point[chosen] < space.parameters[chosen].values.size(); ++point[chosen])
    Complete(space, point, chosen + 1, all);
}

}  // namespace

double Space::size() const {
  double size = 1;
  for (const Parameter& parameter : parameters)
    size *= static_cast<double>(parameter.values.size());
  return size;
}

Point Space::Usual() const {
  Point point;
  for (const Parameter& parameter : parameters) point.push_back(parameter.usual);
  return point;
}

const Space::Restriction* Space::Broken(const Point& point) const {
  const auto broken = std::ranges::find_if(
      restrictions, [&](const Restriction& restriction) { return !restriction.holds(point); });
  return broken != restrictions.end() ? &*broken : nullptr;
}

std::vector<Point> Space::List() const {
  std::vector<Point> all;
  Point point(parameters.size());
  Complete(*this, point, 0, all);
  return all;
}

std::optional<Point> Space::Draw(std::mt19937_64& random, int64_t& effort) const {
  Point point(parameters.size());
  ++effort;
  if (!MeetsThoseOf(*this, point, 0)) return std::nullopt;
  for (size_t p = 0; p < point.size(); ++p) {
    const size_t count = parameters[p].values.size();
    point[p] = static_cast<uint16_t>(random() % count);
    ++effort;
    if (MeetsThoseOf(*this, point, p + 1)) continue;
    // The others are tried in a shuffled order, which is made only as far as it is needed.
    std::vector<uint16_t> left(count);
    std::iota(left.begin(), left.end(), 0);
    do {
      if (left.empty()) return std::nullopt;
      std::swap(left[random() % left.size()], left.back());
      point[p] = left.back();
      left.pop_back();
      ++effort;
    } while (!MeetsThoseOf(*this, point, p + 1));
  }
  return point;
}

std::vector<Point> Space::Guesses(size_t count) const {
  std::vector<Point> guesses;
  const auto add = [&](const Point& point) {
    if (guesses.size() < count && std::ranges::count(guesses, point) == 0) guesses.push_back(point);
  };
  if (Allows(Usual())) add(Usual());
  if (guesses.size() == count) return guesses;
  std::mt19937_64 random(parameters.size());
  std::vector<Point> all = is_small() ? List() : std::vector<Point>();
  for (; !all.empty(); all.pop_back()) {
    std::swap(all[random() % all.size()], all.back());
    add(all.back());
  }
  for (int64_t effort = 0; !is_small() && guesses.size() < count &&
                           effort < (guesses.empty() ? kMostEffort : kUsualEffort);) {
    if (const std::optional<Point> point = Draw(random, effort)) add(*point);
  }
  return guesses;
}

std::vector<Point> Space::Neighbours(const Point& point) const {
  std::vector<Point> neighbours;
  Point other = point;
  for (size_t p = 0; p < point.size(); ++p) {
    const size_t count = parameters[p].values.size();
    for (other[p] = 0; other[p] < count; ++other[p]) {
      const auto gap = static_cast<unsigned>(std::abs(other[p] - point[p]));
      if ((count <= kMostAdjacentValues ? gap > 0 : std::has_single_bit(gap)) && Allows(other))
        neighbours.push_back(other);
    }
    other[p] = point[p];
  }
  return neighbours;
}

Variant Space::VariantAt(const Point& point) const {
  Variant variant{family};
  for (size_t p = 0; p < point.size(); ++p) {
    const Parameter& parameter = parameters[p];
    if (parameter.texts.empty()) {
      variant.parameters.emplace_back(parameter.name, static_cast<int>(parameter.values[point[p]]));
    } else {
      variant.macros.emplace_back(parameter.name, parameter.texts[point[p]]);
    }
  }
  return variant;
}

Point Space::Nearest(const Variant& variant) const {
  Point point = Usual();
  for (const auto& [name, text] : variant.settings()) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    for (size_t place = 0; parameter != parameters.end() && place < parameter->values.size();
         ++place) {
      if (TextOf(*parameter, place) == text)
        point[parameter - parameters.begin()] = static_cast<uint16_t>(place);
    }
  }
  return point;
}

std::optional<Point> Space::Find(const Variant& variant) const {
  Point point = Nearest(variant);
  if (VariantAt(point) != variant || !Allows(point)) return std::nullopt;
  return point;
}

}  // namespace skud
