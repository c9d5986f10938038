#include "core/plan/variant.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {

int Variant::Get(absl::string_view parameter) const {
  for (const auto& [key, value] : parameters) {
    if (key == parameter) return value;
  }
  return 0;
}

Variant Variant::With(absl::string_view parameter, int value) const {
  Variant other = *this;
  for (auto& [key, old] : other.parameters) {
    if (key == parameter) old = value;
  }
  return other;
}

std::string Variant::name() const {
  std::string text = family;
  const char* separator = "/";
  for (const auto& [key, value] : parameters) {
    absl::StrAppend(&text, std::exchange(separator, "-"), key, value);
  }
  for (const auto& [key, value] : macros)
    absl::StrAppend(&text, std::exchange(separator, ","), key, "=", value);
  return text;
}

std::vector<std::pair<std::string, std::string>> Variant::settings() const {
  auto all = macros;
  for (const auto& [key, value] : parameters) all.emplace_back(key, absl::StrCat(value));
  return all;
}

bool IsIdentifier(absl::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool IsMacroValue(absl::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '+' || c == '-';
  });
}

bool operator==(const Variant& a, const Variant& b) {
  return a.family == b.family && std::ranges::is_permutation(a.parameters, b.parameters) &&
         std::ranges::is_permutation(a.macros, b.macros);
}

absl::StatusOr<Variant> ParseVariant(absl::string_view name) {
  const auto malformed = [&] {
    return Invalid(Quoted(name), " is not a variant's name, such as map/v16-u2-t256");
  };
  const std::string lower = absl::AsciiStrToLower(name);
  const std::pair<std::string, std::string> halves = absl::StrSplit(lower, absl::MaxSplits('/', 1));
  if (halves.first.empty() || !std::ranges::all_of(halves.first, absl::ascii_isalpha)) {
    return malformed();
  }
  Variant variant{.family = halves.first};
  if (halves.second.find('=') != std::string::npos) {
    for (const absl::string_view word : absl::StrSplit(name.substr(halves.first.size() + 1), ',')) {
      const auto& [key, value] = variant.macros.emplace_back(
          std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
      if (!IsIdentifier(key) || !IsMacroValue(value)) return malformed();
    }
    return variant;
  }
  for (const absl::string_view word : absl::StrSplit(halves.second, '-', absl::SkipEmpty())) {
    const size_t letters = std::ranges::find_if_not(word, absl::ascii_isalpha) - word.begin();
    int value = 0;
    if (letters == 0 || !absl::SimpleAtoi(word.substr(letters), &value)) return malformed();
    variant.parameters.emplace_back(word.substr(0, letters), value);
  }
  return variant;
}

}  // namespace skud
