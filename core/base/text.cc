#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"

namespace skud {
namespace {

constexpr size_t kMaxQuotedBytes = 120;

// More names than this are too many to list.
constexpr size_t kMostListed = 24;

// Swapping two neighbours is one edit.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<std::vector<size_t>> d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(d[0].begin(), d[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    d[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      d[i][j] = std::min(
          {d[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), d[i - 1][j] + 1, d[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
    }
  }
  return d.back().back();
}

}  // namespace

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxQuotedBytes)),
                      text.size() > kMaxQuotedBytes ? "...\"" : "\"");
}

absl::Status UnknownName(absl::string_view what, absl::string_view name,
                         const std::vector<std::string>& known, absl::string_view where_listed) {
  const std::string typed = absl::AsciiStrToLower(name.substr(0, kMaxQuotedBytes));
  const auto distance = [&](const std::string& other) {
    return std::pair(
        EditDistance(typed, absl::AsciiStrToLower(other.substr(0, 2 * kMaxQuotedBytes))),
        !other.starts_with(typed));
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  std::string hint = "; there are none";
  if (nearest != known.end() && distance(*nearest).first <= std::min<size_t>(2, typed.size() / 2)) {
    hint = absl::StrCat("; did you mean ", *nearest, "?");
  } else if (!where_listed.empty()) {
    hint = absl::StrCat("; ", where_listed, " lists them");
  } else if (!known.empty()) {
    const auto listed = std::span(known).first(std::min(known.size(), kMostListed));
    hint = absl::StrCat("; expected one of ", absl::StrJoin(listed, ", "));
    if (listed.size() < known.size())
      absl::StrAppend(&hint, " and ", known.size() - listed.size(), " more");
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

std::string FormatTime(double microseconds) {
  if (microseconds <= 0) return "-";
  if (microseconds >= 1e7) return absl::StrFormat("%.1f s", microseconds / 1e6);
  if (microseconds >= 1e4) return absl::StrFormat("%.1f ms", microseconds / 1e3);
  return absl::StrFormat("%.*f us", microseconds < 10 ? 2 : 1, microseconds);
}

std::string Counted(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace skud
