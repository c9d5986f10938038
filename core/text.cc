#include "core/text.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/status.h"

namespace skud {
namespace {

constexpr size_t kMaxQuotedBytes = 120;

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxQuotedBytes)),
                      text.size() > kMaxQuotedBytes ? "...\"" : "\"");
}

absl::Status UnknownName(absl::string_view what, absl::string_view name,
                         const std::vector<std::string>& known) {
  const std::string typed = absl::AsciiStrToLower(name.substr(0, kMaxQuotedBytes));
  const auto distance = [&](const std::string& other) { return EditDistance(typed, other); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  std::string hint = "; there are none";
  if (nearest != known.end()) {
    const bool is_near = distance(*nearest) <= std::min<size_t>(2, typed.size() / 2);
    hint = is_near ? absl::StrCat("; did you mean ", *nearest, "?")
                   : absl::StrCat("; expected one of ", absl::StrJoin(known, ", "));
  }
  return Invalid("unknown ", what, " ", Quoted(name), hint);
}

absl::Status CheckAscii(absl::string_view text) {
  const size_t at = std::ranges::find_if_not(text, absl::ascii_isascii) - text.begin();
  if (at == text.size()) return absl::OkStatus();
  return Invalid(Quoted(text.substr(at - std::min<size_t>(at, 24), 48)),
                 " holds a character that is not ASCII");
}

absl::Status ForEachLine(absl::string_view text, const VisitLine& visit) {
  if (text.find('\0') != absl::string_view::npos)
    return Invalid("it holds NUL bytes, as UTF-16 does; save it as UTF-8 text");
  for (int number = 1; !text.empty(); ++number) {
    absl::ConsumePrefix(&text, "\xEF\xBB\xBF");  // On any line, since files get joined.
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const absl::string_view line = absl::StripAsciiWhitespace(text.substr(0, end));
    if (!line.empty() && line.front() != '#') SKUD_RETURN_IF_ERROR(visit(number, line));
    text.remove_prefix(end);
    absl::ConsumePrefix(&text, "\r");
    absl::ConsumePrefix(&text, "\n");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) return Invalid(Quoted(text), " is not a 64-bit integer");
  return value;
}

absl::StatusOr<std::vector<int64_t>> ParseIntegers(absl::string_view text, char separator) {
  std::vector<int64_t> values;
  if (text.empty()) return values;
  for (const absl::string_view piece : absl::StrSplit(text, separator)) {
    SKUD_ASSIGN_OR_RETURN(values.emplace_back(), ParseInteger(piece));
  }
  return values;
}

std::string FormatBytes(int64_t bytes) {
  static constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.4g %s", amount, kUnits[unit]);
}

}  // namespace skud
