// One self-contained HTML page. It has no script and loads nothing, and every string that did not
// come from this file passes through Escaped.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "client/cli/listing.h"
#include "client/cli/search_charts.h"
#include "client/cli/terminal.h"
#include "core/plan/decision.h"
#include "proto/conversions.h"

namespace skud {
namespace {

// More would make a page that a browser labours over.
constexpr int kMaxKeys = 10'000;

constexpr char kHead[] = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>skud report</title>
<style>
:root { color-scheme: light dark; --dim: #5d6673; --rule: #d9dde3; --panel: #f4f6f8;
        --bar: #a9b3c1; --win: #1769c4; --guess: #c77700; --bad: #b3261e }
@media (prefers-color-scheme: dark) {
  :root { --dim: #9aa4b2; --rule: #343a43; --panel: #1d2127; --bar: #596373; --win: #62a8f5;
          --guess: #e8a33d; --bad: #f2867e } }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 32px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 0 }
code, .mono { font: 12.5px ui-monospace, monospace; overflow-wrap: anywhere }
p, small, .head, dt, .note { color: var(--dim) }
.totals { display: flex; flex-wrap: wrap; gap: 12px 48px; margin: 20px 0 28px }
.totals b { display: block; font-size: 26px; font-variant-numeric: tabular-nums }
.head, summary { display: grid; gap: 14px; align-items: center; padding: 7px 8px;
                 grid-template-columns: 12px minmax(140px, 5fr) minmax(110px, 3fr) 80px 64px 150px }
.head, details { border-bottom: 1px solid var(--rule) }
.head { font-size: 12px }
summary { cursor: pointer; list-style: none }
summary::before { content: "\25B8"; color: var(--dim) }
[open] > summary::before { content: "\25BE" }
summary:hover, details[open] { background: var(--panel) }
summary small { display: block }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.share { display: grid; grid-template-columns: 1fr 42px; gap: 6px; align-items: center }
.track { background: var(--rule); height: 8px }
.bar { display: block; height: 8px; background: var(--bar) }
.winner .bar, .track .bar { background: var(--win) }
.guess .bar { background: var(--guess) }
.race { padding: 4px 8px 14px 34px }
.race table { width: 100%; border-collapse: collapse }
.race td { padding: 1px 12px 1px 0 }
.race td:first-child { white-space: nowrap; width: 1% }
.race .number, .race .role { width: 1%; white-space: nowrap }
.race .bar { height: 12px }
.winner .role { color: var(--win) }
.guess .role { color: var(--guess) }
.rejected .role { color: var(--bad) }
.search { display: flex; flex-wrap: wrap; gap: 8px 32px; margin: 6px 0 14px }
figure { flex: 1 1 320px; margin: 0 }
figcaption { color: var(--dim); margin-bottom: 4px }
svg { width: 100%; max-width: 560px; font-size: 11px }
svg text { fill: var(--dim) }
svg circle { fill: var(--bar) }
svg path { fill: none; stroke: var(--rule); stroke-width: 1.5 }
svg .best { stroke: var(--win); stroke-width: 2 }
svg .failed { stroke: var(--bad) }
dl { display: grid; grid-template-columns: auto 1fr; gap: 2px 12px; margin: 10px 0 0 }
dd { margin: 0; overflow-wrap: anywhere }
</style>
)html";

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string HtmlBar(double fraction) {
  return absl::StrFormat(R"(<span class="bar" style="width:%.1f%%"></span>)",
                         100 * std::clamp(fraction, 0.0, 1.0));
}

// 0 if either was not measured.
double GainOf(const v1::Plan& plan, const v1::Race& race) {
  return plan.time_us() > 0 && race.default_time_us() > 0 ? race.default_time_us() / plan.time_us()
                                                          : 0;
}

std::string FormatGain(double gain) {
  return gain > 0 ? absl::StrFormat("%.2f&times;", gain) : "-";
}

// A bar for each candidate that was timed, fastest first, and then those that were rejected.
std::string Chart(const v1::Plan& plan, const v1::Race& race) {
  if (race.trials().empty()) return "<p>No race is on record for it here.</p>";
  std::vector<v1::Trial> trials(race.trials().begin(), race.trials().end());
  const size_t pruned =
      std::erase_if(trials, [](const v1::Trial& t) { return t.outcome() == v1::OUTCOME_PRUNED; });
  std::ranges::stable_sort(trials, {},
                           [](const v1::Trial& t) { return std::pair(t.outcome(), t.time_us()); });
  std::string html = SearchCharts(plan, race) + "<table>";
  bool has_default = false;
  for (const v1::Trial& trial : trials) {
    const std::string name = Escaped(trial.variant());
    if (trial.outcome() != v1::OUTCOME_TIMED || trial.time_us() <= 0) {
      absl::StrAppendFormat(
          &html,
          R"(<tr class="rejected"><td class="mono">%s<td class="role">%s<td colspan="3" class="note">%s)",
          name, NameOf(static_cast<Outcome>(trial.outcome())), Escaped(FirstLine(trial.detail())));
      continue;
    }
    const bool wins = trial.variant() == plan.variant();
    const bool is_default =
        trial.time_us() == race.default_time_us() && !std::exchange(has_default, true);
    std::string role = is_default ? "default" : "";
    if (wins) role = plan.source() == v1::PLAN_SOURCE_PINNED ? "pinned" : "winner";
    absl::StrAppendFormat(
        &html,
        R"(<tr class="%s"><td class="mono">%s<td class="role">%s<td>%s<td class="number">%s<td class="number note">&plusmn;%.1f%%)",
        wins         ? "winner"
        : is_default ? "guess"
                     : "",
        name, role, HtmlBar(trials.front().time_us() / trial.time_us()),
        FormatTime(trial.time_us()), 100 * trial.spread());
  }
  absl::StrAppend(&html, "</table>");
  if (pruned > 0)
    absl::StrAppend(&html, "<p>", pruned, " more could not win, and did not race.</p>");
  return html;
}

std::string Entry(const v1::Plan& plan, const v1::Race& race, bool is_open) {
  const KernelSku sku = FromProto(plan.sku());
  return absl::StrFormat(
      R"html(<details%s><summary><span><code>%s</code><small>%s</small></span>
<span><code>%s</code><small>%s</small></span><span class="number">%s</span><span class="number">%s</span>
<span class="share"><span class="track">%s</span><span class="number">%s</span></span></summary>
<div class="race">%s<dl><dt>guarantee<dd>%s<dt>key<dd class="mono">%s<dt>compiler<dd>%s</dl></div></details>
)html",
      is_open ? " open" : "", Escaped(Shortened(plan.problem())), Escaped(plan.sku().arch()),
      Escaped(plan.variant()), SourceOf(plan), FormatTime(plan.time_us()),
      FormatGain(GainOf(plan, race)), HtmlBar(plan.bandwidth_share()),
      FormatShare(plan.bandwidth_share()), Chart(plan, race), ToString(sku.precision_guarantee),
      Escaped(plan.key()), Escaped(plan.environment().compiler()));
}

// Of those that were measured; 0 if none was.
double GeometricMean(std::vector<double> values) {
  std::erase_if(values, [](double value) { return value <= 0; });
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return values.empty() ? 0 : std::exp(sum / static_cast<double>(values.size()));
}

std::string HtmlPage(const v1::ListResponse& listing, const std::string& origin) {
  std::vector<double> gains;
  std::vector<double> shares;
  for (int i = 0; i < listing.plans_size(); ++i) {
    gains.push_back(GainOf(listing.plans(i), listing.races(i)));
    shares.push_back(listing.plans(i).bandwidth_share());
  }
  const auto best = std::ranges::max_element(gains);
  std::string html = kHead;
  absl::StrAppendFormat(&html, R"html(<h1>skud report</h1>
<p>The decisions of %s, at %s.</p>
<div class="totals"><div><b>%d</b>decisions</div><div><b>%s</b>mean gain over the default</div>
<div><b>%s</b>best gain</div><div><b>%s</b>mean share of the limit</div></div>
<div class="head"><span></span><span>Problem that was measured</span><span>Winner</span>
<span class="number">Time</span><span class="number">Gain</span><span>Share of the limit</span></div>
)html",
                        Escaped(origin),
                        absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::Now(), absl::UTCTimeZone()),
                        listing.plans_size(), FormatGain(GeometricMean(gains)),
                        FormatGain(gains.empty() ? 0 : *best), FormatShare(GeometricMean(shares)));
  for (int i = 0; i < listing.plans_size(); ++i)
    html += Entry(listing.plans(i), listing.races(i), /*is_open=*/i == best - gains.begin());
  return html +
         R"html(<p>Open a row for its race, where a longer bar is a faster candidate. Gain is the
time of the default, which serves when nothing is tuned, over the winner's; under 1, the two were
too close to call. The limit is the bandwidth
of a streaming copy on the same device: a problem that fits in a cache can pass it, and one that is
bound by arithmetic, as a large GEMM is, stays far below. Means are geometric. A parameter's bar, beside its winning value, is the share of the
variance in the logarithm of the trials' times that its value explains.</p>
</html>
)html";
}

}  // namespace

absl::Status ReportCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(v1::ListRequest request, ListRequestOf(invocation));
  request.set_with_races(true);
  v1::ListResponse listing;
  const auto keep = [&](const v1::ListResponse& part) {
    listing.MergeFrom(part);
    if (listing.plans_size() <= kMaxKeys) return absl::OkStatus();
    return Invalid("over the limit of ", kMaxKeys,
                   " decisions match; narrow them with --op or --arch");
  };
  SKUD_RETURN_IF_ERROR(ReadListing(invocation, request, keep).status());
  std::string origin = invocation.fleet ? "the fleet" : "this node";
  if (!invocation.database.empty()) origin = invocation.database;
  return WriteOutput(invocation, HtmlPage(listing, origin), listing.plans_size(), "decision");
}

}  // namespace skud
