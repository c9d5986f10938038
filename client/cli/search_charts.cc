#include "client/cli/search_charts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/base/text.h"
#include "core/plan/variant.h"

namespace skud {
namespace {

constexpr int kLeastTimed = 6;

// The plot's area, within a picture of 520 by 200.
constexpr double kLeft = 70;
constexpr double kWidth = 440;
constexpr double kTop = 24;
constexpr double kHeight = 150;

bool HasTime(const v1::Trial& trial) {
  return trial.outcome() == v1::OUTCOME_TIMED && trial.time_us() > 0;
}

// A dot for each trial on a scale of logarithms, a cross above for each failure, and a line along
// the best so far.
std::string Convergence(const std::vector<v1::Trial>& trials) {
  double least = HUGE_VAL;
  double most = 0;
  for (const v1::Trial& trial : trials) {
    if (!HasTime(trial)) continue;
    least = std::min(least, trial.time_us());
    most = std::max(most, trial.time_us());
  }
  const auto x = [&](size_t i) {
    return kLeft + kWidth * (static_cast<double>(i) + 0.5) / static_cast<double>(trials.size());
  };
  const auto y = [&](double time) {
    return kTop + kHeight * std::log(most / time) / std::max(std::log(most / least), 1e-9);
  };
  std::string marks;
  std::string line;
  double best = HUGE_VAL;
  for (size_t i = 0; i < trials.size(); ++i) {
    if (!HasTime(trials[i])) {
      absl::StrAppendFormat(&marks, R"(<path class="failed" d="M%.1f 8l6 6m0-6l-6 6"/>)", x(i) - 3);
      continue;
    }
    const double time = trials[i].time_us();
    absl::StrAppendFormat(&marks, R"(<circle cx="%.1f" cy="%.1f" r="2.5"/>)", x(i), y(time));
    if (time < best)
      line += line.empty() ? absl::StrFormat("M%.1f %.1f", x(i), y(time))
                           : absl::StrFormat("H%.1fV%.1f", x(i), y(time));
    best = std::min(best, time);
  }
  const double bottom = kTop + kHeight;
  return absl::StrFormat(
      R"(<figure><figcaption>How the search converged</figcaption><svg viewBox="0 0 520 200" role="img">)"
      R"(<path class="axis" d="M%g 4V%gH%g"/>%s<path class="best" d="%sH%g"/>)"
      R"(<text x="64" y="%g" text-anchor="end">%s</text><text x="64" y="%g" text-anchor="end">%s</text>)"
      R"(<text x="%g" y="196">trial 1</text><text x="%g" y="196" text-anchor="end">%d</text></svg></figure>)",
      kLeft, bottom + 6, kLeft + kWidth, marks, line, kLeft + kWidth, kTop + 4, FormatTime(most),
      bottom + 4, FormatTime(least), kLeft, kLeft + kWidth, trials.size());
}

double SquaresAboutTheMean(const std::vector<double>& values) {
  const double mean =
      std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [&](double value) { return (value - mean) * (value - mean); });
}

// The share of the variance of all the values that is gone within their groups, less what so many
// groups would explain by chance.
double ShareExplained(const std::map<std::string, std::vector<double>>& groups) {
  std::vector<double> all;
  double within = 0;
  for (const auto& [value, group] : groups) {
    all.insert(all.end(), group.begin(), group.end());
    within += SquaresAboutTheMean(group);
  }
  const double total = SquaresAboutTheMean(all);
  if (all.size() == groups.size() || total == 0) return 0;
  return std::max(0.0, 1 - within / static_cast<double>(all.size() - groups.size()) /
                               (total / static_cast<double>(all.size() - 1)));
}

// ParseVariant takes only names and values that are safe in HTML.
std::string Importance(const Variant& winner, const std::vector<v1::Trial>& trials) {
  std::map<std::string, std::map<std::string, std::vector<double>>> log_times;
  for (const v1::Trial& trial : trials) {
    const Variant variant = ParseVariant(trial.variant()).value_or(Variant());
    if (!HasTime(trial) || variant.family != winner.family) continue;
    for (const auto& [name, value] : variant.settings())
      log_times[name][value].push_back(std::log(trial.time_us()));
  }
  std::vector<std::pair<double, std::string>> rows;
  for (const auto& [name, value] : winner.settings()) {
    if (log_times[name].size() > 1)
      rows.emplace_back(ShareExplained(log_times[name]), absl::StrCat(name, "=", value));
  }
  if (rows.empty()) return "";
  std::ranges::sort(rows, std::greater());
  std::string html = "<figure><figcaption>Which parameters mattered</figcaption><table>";
  for (const auto& [share, setting] : rows) {
    absl::StrAppendFormat(
        &html,
        R"(<tr class="winner"><td class="mono">%s<td><span class="bar" style="width:%.1f%%"></span><td class="number">%.0f%%)",
        setting, 100 * share, 100 * share);
  }
  return html + "</table></figure>";
}

}  // namespace

std::string SearchCharts(const v1::Plan& plan, const v1::Race& race) {
  std::vector<v1::Trial> trials(race.trials().begin(), race.trials().end());
  std::erase_if(trials,
                [](const v1::Trial& trial) { return trial.outcome() == v1::OUTCOME_PRUNED; });
  if (std::ranges::count_if(trials, HasTime) < kLeastTimed) return "";
  return absl::StrCat(R"(<div class="search">)", Convergence(trials),
                      Importance(ParseVariant(plan.variant()).value_or(Variant()), trials),
                      "</div>");
}

}  // namespace skud
