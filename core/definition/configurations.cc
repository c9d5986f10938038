#include "core/definition/configurations.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/definition/definition.h"
#include "core/plan/function.h"

namespace skud {
namespace {

constexpr size_t kGuessesOfALargeGrid = 16;

absl::StatusOr<Space> GridOf(std::span<const Configurations::Values> parameters) {
  if (parameters.size() > Definition::kMaxParameters)
    return Invalid("a function has up to ", Definition::kMaxParameters, " parameters");
  Space space{kFunctionFamily};
  for (const auto& [name, values] : parameters) {
    if (!IsIdentifier(name) || std::ranges::count(space.parameters, name, &Space::Parameter::name))
      return Invalid(Quoted(name), " is repeated, or is not a parameter's name");
    SKUD_ASSIGN_OR_RETURN(space.parameters.emplace_back(),
                          InContext(name, MakeParameter(name, values)));
  }
  return space;
}

}  // namespace

absl::StatusOr<Space::Parameter> MakeParameter(std::string name,
                                               std::span<const std::string> texts) {
  if (texts.empty() || texts.size() > Definition::kMaxValues)
    return Invalid("expected 1 to ", Definition::kMaxValues, " values");
  std::vector<std::pair<double, std::string>> values;
  for (const std::string& text : texts) {
    double value = 0;
    if (!absl::SimpleAtod(text, &value)) value = Calculation::ValueOfString(text);
    if (!IsMacroValue(text) || text.size() > Definition::kMaxNameBytes || !std::isfinite(value))
      return Invalid(Quoted(text), " is not a finite number or one word");
    if (std::ranges::count(values, value, &decltype(values)::value_type::first) > 0)
      return Invalid(text, " is listed twice");
    values.emplace_back(value, text);
  }
  const double usual = values[0].first;
  std::ranges::sort(values);
  Space::Parameter parameter{std::move(name)};
  for (const auto& [value, text] : values) {
    if (value == usual) parameter.usual = static_cast<uint16_t>(parameter.values.size());
    parameter.values.push_back(value);
    parameter.texts.push_back(text);
  }
  return parameter;
}

absl::StatusOr<Configurations> Configurations::OfList(std::span<const std::string> list) {
  if (list.empty() || static_cast<double>(list.size()) > Space::kMostListed)
    return Invalid("a list has 1 to ", Space::kMostListed, " configurations");
  std::vector<Variant> variants;
  std::vector<Values> parameters;
  for (const std::string& text : list) {
    SKUD_ASSIGN_OR_RETURN(variants.emplace_back(), ParseConfiguration(text));
    for (const auto& [name, value] : variants.back().macros) {
      auto known = std::ranges::find(parameters, name, &Values::first);
      if (known == parameters.end() && variants.size() == 1)
        known = parameters.insert(known, {name, {}});
      if (known != parameters.end() && known->second.size() <= Definition::kMaxValues &&
          std::ranges::count(known->second, value) == 0)
        known->second.push_back(value);
    }
  }
  Configurations all;
  SKUD_ASSIGN_OR_RETURN(all.space, GridOf(parameters));
  // With each beginning of a point as a restriction, a draw never strays from the list.
  const auto beginnings = std::make_shared<std::set<Point>>();
  for (const Variant& variant : variants) {
    const std::optional<Point> point = all.space.Find(variant);
    if (!point) return Invalid(Quoted(ConfigurationOf(variant)), " has other names than the first");
    if (!beginnings->insert(*point).second) continue;
    all.guesses.push_back(*point);
    for (auto end = point->begin(); end != point->end(); ++end)
      beginnings->emplace(point->begin(), end);
  }
  for (ptrdiff_t reads = 1; reads <= std::ssize(parameters); ++reads) {
    const auto holds = [beginnings, reads](const Point& point) {
      return beginnings->contains({point.begin(), point.begin() + reads});
    };
    all.space.restrictions.push_back({static_cast<size_t>(reads), holds, "it is listed"});
  }
  all.count = static_cast<double>(all.guesses.size());
  return all;
}

absl::StatusOr<Configurations> Configurations::OfGrid(std::span<const Values> parameters,
                                                      std::span<const std::string> restrictions) {
  if (restrictions.size() > Definition::kMaxRestrictions)
    return Invalid("a function has up to ", Definition::kMaxRestrictions, " restrictions");
  Configurations all;
  SKUD_ASSIGN_OR_RETURN(all.space, GridOf(parameters));
  std::vector<std::string> names;
  for (const auto& [name, values] : parameters) names.push_back(name);
  const auto grid = std::make_shared<const std::vector<Space::Parameter>>(all.space.parameters);
  for (const std::string& text : restrictions) {
    SKUD_ASSIGN_OR_RETURN(const Calculation restriction, Calculation::Parse(text, names));
    const auto holds = [grid, restriction](const Point& point) {
      const double value = restriction([&](size_t p) { return (*grid)[p].values[point[p]]; });
      return value != 0 && !std::isnan(value);
    };
    const std::set<size_t>& used = restriction.variables();
    all.space.restrictions.push_back({used.empty() ? 0 : *used.rbegin() + 1, holds, Quoted(text)});
  }
  all.guesses = all.space.Guesses(kGuessesOfALargeGrid);
  if (all.guesses.empty()) return Invalid("no configuration meets the restrictions");
  all.count =
      all.space.is_small() ? static_cast<double>(all.space.List().size()) : all.space.size();
  return all;
}

}  // namespace skud
