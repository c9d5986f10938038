#include <iostream>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "client/cli/listing.h"
#include "client/cli/terminal.h"
#include "db/json_rows.h"
#include "db/plan_set.h"
#include "proto/conversions.h"
#include "proto/decisions.h"

namespace skud {
namespace {

constexpr size_t kMostSkipsShown = 20;

absl::StatusOr<PlanSet> ReadPlanSet(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadInput(path, kMaxPlanSetBytes));
  return InContext(path, ParsePlanSet(text));
}

void WarnOfSkips(const std::string& path, const std::vector<std::string>& skipped) {
  for (size_t i = 0; i < std::min(skipped.size(), kMostSkipsShown); ++i)
    PrintWarning(absl::StrCat(path, ": skipped ", skipped[i]));
  if (skipped.size() > kMostSkipsShown)
    PrintWarning(absl::StrCat(path, ": skipped ", skipped.size() - kMostSkipsShown, " more"));
}

// What two plan sets say of one key's pin, or of its winners in whatever environments.
struct Comparison {
  std::string problem;
  std::array<std::set<std::string>, 2> variants;
  std::array<std::set<std::string>, 2> beneath;  // For a pin, the winners that it displaces.
};

}  // namespace

absl::Status ExportCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(const v1::ListRequest request, ListRequestOf(invocation));
  std::vector<Decision> decisions;
  const auto keep = [&](const v1::ListResponse& part) -> absl::Status {
    for (const v1::Plan& plan : part.plans()) {
      SKUD_ASSIGN_OR_RETURN(decisions.emplace_back(), ReadListedPlan(plan));
    }
    return absl::OkStatus();
  };
  SKUD_RETURN_IF_ERROR(ReadListing(invocation, request, keep).status());
  SKUD_RETURN_IF_ERROR(
      WriteOutput(invocation, FormatPlanSet(decisions), std::ssize(decisions), "decision"));
  if (const auto count = std::ranges::count_if(decisions, &Decision::provisional); count > 0) {
    PrintWarning(absl::StrCat("it has ", Counted(count, "provisional decision"),
                              ", whose races were disturbed or too close; skuctl list "
                              "--provisional shows them, and tune --force measures again"));
  }
  return absl::OkStatus();
}

absl::Status ImportCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(PlanSet set, ReadPlanSet(invocation.file));
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
  int64_t added = 0;
  int64_t replaced = 0;
  int64_t unchanged = 0;
  int64_t unusable = 0;
  std::string warning;
  for (std::span<const PlanSet::Line> rest = set.lines; !rest.empty();) {
    v1::ImportRequest request;
    for (size_t bytes = 0; bytes < kChunkBytes && request.plans_size() < std::ssize(rest);) {
      const Decision& decision = rest[request.plans_size()].decision;
      v1::Plan& plan = *request.add_plans();
      ToProto(decision, plan);
      bytes += plan.ByteSizeLong();
    }
    const absl::StatusOr<v1::ImportResponse> answer =
        connection->Call(&Connection::Stub::Import, request);
    if (!answer.ok() && rest.size() < set.lines.size())
      PrintWarning(absl::StrCat("only the lines before line ", rest[0].number, " were imported"));
    SKUD_RETURN_IF_ERROR(answer.status());
    const v1::ImportResponse& response = *answer;
    if (!response.warning().empty()) warning = response.warning();
    added += response.added();
    replaced += response.replaced();
    unchanged += response.unchanged();
    unusable += response.unusable();
    for (const auto& skip : response.skipped())
      set.skipped.push_back(absl::StrCat("line ", rest[skip.index()].number, ": ", skip.reason()));
    rest = rest.subspan(request.plans_size());
  }

  WarnOfSkips(invocation.file, set.skipped);
  if (!warning.empty()) PrintWarning(warning);
  if (unusable > 0) {
    PrintWarning(absl::StrCat(Counted(unusable, "decision"),
                              " will not be served here, being for another device model, "
                              "compiler or release"));
  }
  if (invocation.json) {
    std::cout << Dump({{"added", added},
                       {"replaced", replaced},
                       {"unchanged", unchanged},
                       {"unusable", unusable},
                       {"skipped", set.skipped.size()}})
              << "\n";
  } else {
    std::cout << added << " added, " << replaced << " replaced, " << unchanged << " unchanged, "
              << set.skipped.size() << " skipped\n";
  }
  if (added + replaced + unchanged == 0 && !set.skipped.empty())
    return Invalid(invocation.file, ": every line was skipped");
  return absl::OkStatus();
}

absl::Status DiffCommand(const Invocation& invocation) {
  std::map<std::pair<std::string, bool>, Comparison> all;  // By key, and whether it is the pin.
  bool has_skipped = false;
  for (const int side : {0, 1}) {
    const std::string& path = side == 0 ? invocation.file : invocation.other_file;
    SKUD_ASSIGN_OR_RETURN(const PlanSet set, ReadPlanSet(path));
    WarnOfSkips(path, set.skipped);
    has_skipped = has_skipped || !set.skipped.empty();
    for (const auto& [number, decision] : set.lines) {
      Comparison& comparison = all[{ToString(decision.key), decision.is_pin()}];
      comparison.problem = decision.problem;
      comparison.variants[side].insert(decision.variant.name());
    }
  }
  for (auto& [place, comparison] : all) {
    const auto winners = all.find({place.first, false});
    if (place.second && winners != all.end()) comparison.beneath = winners->second.variants;
  }
  const size_t same = std::erase_if(
      all, [](const auto& entry) { return entry.second.variants[0] == entry.second.variants[1]; });

  JsonValue differences = JsonValue::array();
  Table table({"", "PROBLEM", "DEVICE", "BEFORE", "AFTER"});
  for (const auto& [place, comparison] : all) {
    const auto& [key, is_pin] = place;
    const auto& [before, after] = comparison.variants;
    differences.push_back({{"key", key},
                           {"problem", comparison.problem},
                           {"pinned", is_pin},
                           {"before", before},
                           {"after", after},
                           {"winners_before", is_pin ? comparison.beneath[0] : before},
                           {"winners_after", is_pin ? comparison.beneath[1] : after}});
    // What that side serves.
    const auto cell = [&, &sides = comparison, pinned = is_pin](int side) {
      std::string own = absl::StrJoin(sides.variants[side], ", ");
      const std::string beneath = absl::StrJoin(sides.beneath[side], ", ");
      if (own.empty()) return beneath.empty() ? "-" : beneath;
      if (!pinned) return own;
      return absl::StrCat(own, " (pinned",
                          beneath.empty() || beneath == own ? "" : " over " + beneath, ")");
    };
    SKUD_ASSIGN_OR_RETURN(const Key parsed, ParseKey(key, /*op=*/0));
    table.Add({before.empty()  ? "+"
               : after.empty() ? "-"
                               : "~",
               Shortened(comparison.problem), parsed.device_model, cell(0), cell(1)});
  }
  if (invocation.json) {
    std::cout << Dump({{"differences", differences}, {"same", same}}) << "\n";
  } else {
    if (!all.empty()) table.Print();
    std::cout << Counted(std::ssize(all), "difference") << ", " << same << " the same\n";
  }
  if (invocation.exit_code && has_skipped) return Invalid("some lines could not be compared");
  return invocation.exit_code && !all.empty() ? absl::UnknownError("the plan sets differ")
                                              : absl::OkStatus();
}

}  // namespace skud
