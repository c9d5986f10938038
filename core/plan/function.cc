#include "core/plan/function.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/problem/problem.h"

namespace skud {
namespace {

// A key is a row of PostgreSQL's index, which holds about 2,700 bytes.
constexpr size_t kMaxFunctionProblemBytes = 16 << 10;
constexpr size_t kMaxFunctionNameBytes = 200;
constexpr size_t kMaxStructureBytes = 1000;
constexpr size_t kMaxKeyExtents = 48;
constexpr int64_t kMaxKeyExtent = int64_t{1} << 62;

bool AreExtents(const absl::StatusOr<std::vector<int64_t>>& numbers) {
  return numbers.ok() && !numbers->empty() &&
         std::ranges::all_of(*numbers, [](int64_t n) { return n >= 0 && n <= kMaxKeyExtent; });
}

// Moves the word's numbers to the key's extents, and gives what is left of it.
std::string WithoutNumbers(absl::string_view value, Key& key) {
  const size_t colon = value.rfind(':');
  const bool is_tensor = colon != absl::string_view::npos;
  const auto numbers = ParseIntegers(is_tensor ? value.substr(colon + 1) : value, 'x');
  if (!AreExtents(numbers) || (!is_tensor && numbers->size() > 1)) return std::string(value);
  for (const int64_t n : *numbers) {
    key.extents.push_back(
        is_tensor && n > 0 ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))) : n);
  }
  return is_tensor ? absl::StrCat(value.substr(0, colon), ":#", numbers->size()) : "#";
}

}  // namespace

bool IsFunctionProblem(absl::string_view problem) {
  problem = absl::StripLeadingAsciiWhitespace(problem);
  return absl::StrContains(problem.substr(0, problem.find_first_of(" \t\r\n")), '.');
}

absl::StatusOr<Key> FunctionKey(absl::string_view problem, std::string device_model, Arch arch) {
  if (problem.size() > kMaxFunctionProblemBytes)
    return Invalid("a function's problem is over the limit of ", kMaxFunctionProblemBytes,
                   " bytes");
  SKUD_RETURN_IF_ERROR(CheckAscii(problem));
  const std::vector<std::string> words = SplitWords(problem);
  if (!IsFunctionProblem(problem) || words[0].size() > kMaxFunctionNameBytes ||
      !IsMacroValue(words[0])) {
    return Invalid(Quoted(problem), " does not begin with a function's name, such as images.blur");
  }
  const std::string name = absl::AsciiStrToLower(words[0]);
  Key key{.category = Category::kFunction,
          .op = static_cast<uint16_t>(Hash64(name)),
          .op_name = name,
          .arch = arch,
          .device_model = std::move(device_model),
          .contract = "default",
          .structure = "function"};
  std::optional<Element> first;
  for (const absl::string_view word : std::span(words).subspan(1)) {
    if (!IsAttribute(word) || absl::StrContains(word, '|'))
      return Invalid(Quoted(word), " is not like name=value");
    const absl::string_view value = word.substr(word.find('=') + 1);
    const absl::StatusOr<Element> element = ParseElement(value.substr(0, value.find(':')));
    if (!first && element.ok()) first = *element;
    absl::StrAppend(&key.structure, " ", absl::StripSuffix(word, value),
                    WithoutNumbers(value, key));
  }
  if (key.extents.size() > kMaxKeyExtents)
    return Invalid("a key has up to ", kMaxKeyExtents, " extents and whole numbers");
  if (key.structure.size() > kMaxStructureBytes)
    key.structure = "function " + Digest(key.structure);
  key.element = first.value_or(Element::kU8);
  // The model is the caller's text, which must not pass for another part.
  if (key.device_model.size() > kMaxFunctionNameBytes ||
      ParseKey(ToString(key), key.op).value_or(Key()) != key)
    return Invalid(Quoted(problem), " on ", Quoted(key.device_model), " makes no key");
  return key;
}

KernelSku FunctionSku(const Key& key) {
  return MakeSku(key, Backend::kCaller,
                 {.math_precision = MathPrecision::kUnknown, .accumulator = key.element});
}

absl::StatusOr<Variant> ParseConfiguration(absl::string_view text) {
  const std::string family = absl::StrCat(kFunctionFamily, "/");
  absl::StatusOr<Variant> variant =
      ParseVariant(absl::StrCat(family, absl::StripPrefix(text, family)));
  if (variant.ok() && variant->parameters.empty()) return variant;
  return Invalid(Quoted(text), " is not a configuration, such as ROWS=4,method=fft");
}

std::string ConfigurationOf(const Variant& variant) {
  const std::string name = variant.name();
  return name.substr(std::min(name.size(), variant.family.size() + 1));
}

bool IsFirstStrike(const Trial& trial) { return absl::EndsWith(trial.variant, FirstStrikeOf("")); }

}  // namespace skud
