#include "db/plan_set.h"

#include <map>

#include "core/problem/problem.h"

namespace skud {
namespace {

constexpr char kFormat[] = "skud plan set";
constexpr int kVersion = 1;
constexpr size_t kMaxLineBytes = 2 * kMaxProblemBytes;

// A file with more than this many bad lines is more likely something else.
constexpr size_t kMaxSkipped = 100'000;

constexpr const char* kColumns[] = {
    "key",           "variant",         "problem",     "op",
    "backend",       "math_precision",  "accumulator", "bit_stable_on_same_hardware",
    "deterministic", "workspace_bytes", "provisional", "kernels",
    "compiler"};

class Parser {
 public:
  // FailedPrecondition if the whole file must be refused.
  absl::Status Read(int number, absl::string_view line) {
    if (line.size() > kMaxLineBytes)
      return Invalid("it is over the limit of ", FormatBytes(kMaxLineBytes));
    if (absl::StartsWith(line, "<<<<<<<") || absl::StartsWith(line, ">>>>>>>"))
      return Invalid("it is a conflict marker, so the merge is not finished");
    SKUD_ASSIGN_OR_RETURN(const JsonValue object, ParseRow(line));
    if (object.contains("format")) return ReadHeader(JsonRow(object));
    SKUD_ASSIGN_OR_RETURN(Decision decision, ReadForeignDecision(object));
    const auto [first, is_new] = places_.try_emplace(PlaceOf(decision), set_.lines.size());
    if (is_new) set_.lines.push_back({number, decision});
    const PlanSet::Line& earlier = set_.lines[first->second];
    if (earlier.decision.variant == decision.variant) return absl::OkStatus();
    return Invalid("line ", earlier.number, " gives the same key another winner");
  }

  PlanSet& set() { return set_; }
  bool has_header() const { return has_header_; }

 private:
  // It may stand on any line, and more than once, since files get joined and sorted.
  absl::Status ReadHeader(const Row& row) {
    return Guarded([&]() -> absl::Status {
      if (row.Text("format") != kFormat) return Invalid("it is another format's header");
      has_header_ = true;
      if (row.Integer("version") <= kVersion) return absl::OkStatus();
      return absl::FailedPreconditionError(absl::StrCat("a newer skud wrote it, in format ",
                                                        row.Integer("version"),
                                                        "; this one reads up to ", kVersion));
    });
  }

  PlanSet set_;
  std::map<std::string, size_t> places_;
  bool has_header_ = false;
};

std::string Header() { return Dump({{"format", kFormat}, {"version", kVersion}}); }

}  // namespace

JsonValue ToPlanSetRow(const Decision& decision) {
  return ToJsonRow(ColumnsOf(decision), kColumns);
}

std::string FormatPlanSet(std::span<const Decision> decisions) {
  std::map<std::string, const Decision*> sorted;
  for (const Decision& decision : decisions) sorted[PlaceOf(decision)] = &decision;
  std::string text = Header() + "\n";
  for (const auto& [place, decision] : sorted)
    absl::StrAppend(&text, Dump(ToPlanSetRow(*decision)), "\n");
  return text;
}

absl::StatusOr<PlanSet> ParsePlanSet(absl::string_view text) {
  Parser parser;
  std::vector<std::string>& skipped = parser.set().skipped;
  SKUD_RETURN_IF_ERROR(ForEachLine(text, [&](int number, absl::string_view line) {
    const absl::Status status = parser.Read(number, line);
    if (absl::IsFailedPrecondition(status)) return Invalid(status.message());
    if (!status.ok()) skipped.push_back(absl::StrCat("line ", number, ": ", status.message()));
    if (skipped.size() > kMaxSkipped)
      return Invalid("over ", kMaxSkipped, " lines are bad, such as ", skipped.front());
    return absl::OkStatus();
  }));
  if (!parser.has_header()) return Invalid("it is not a plan set: it lacks the line ", Header());
  return std::move(parser.set());
}

}  // namespace skud
