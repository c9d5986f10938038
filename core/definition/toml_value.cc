#include "core/definition/toml_value.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <toml++/toml.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/plan/variant.h"

namespace skud {
namespace {

// The key that a line sets, if it can be told.
std::string KeyOn(const std::string& text, size_t line) {
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  if (line - 1 >= lines.size()) return "";
  const absl::string_view key =
      absl::StripAsciiWhitespace(lines[line - 1].substr(0, lines[line - 1].find('=')));
  return IsIdentifier(key) ? std::string(key) : "";
}

}  // namespace

struct TomlValue::Node {
  std::shared_ptr<const toml::table> document;
  const toml::node* value;
};

absl::StatusOr<TomlValue> TomlValue::Parse(const std::string& file, const std::string& text) {
  TomlValue root;
  root.file_ = file;
  try {
    const auto document = std::make_shared<const toml::table>(toml::parse(text));
    return root.At({document, document.get()}, "");
  } catch (const toml::parse_error& error) {
    root.line_ = error.source().begin.line;
    root.key_ = KeyOn(text, root.line_);
    return root.Mistake(std::string(error.description()));
  }
}

TomlValue TomlValue::At(const Node& node, std::string key) const {
  TomlValue other = *this;
  other.key_ = std::move(key);
  other.node_ = node.value != nullptr ? std::make_shared<const Node>(node) : nullptr;
  if (node.value != nullptr) other.line_ = std::max<size_t>(node.value->source().begin.line, 1);
  return other;
}

std::string TomlValue::place() const {
  return absl::StrCat(file_, ":", line_, key_.empty() ? "" : ": ", key_);
}

absl::Status TomlValue::Expected(const char* what) const {
  return Mistake(exists() ? "expected " : "it is missing; expected ", what);
}

TomlValue TomlValue::operator[](const std::string& key) const {
  const toml::table* const table = exists() ? node_->value->as_table() : nullptr;
  return At(table != nullptr ? Node{node_->document, table->get(key)} : Node{},
            absl::StrCat(key_, key_.empty() ? "" : ".", IsIdentifier(key) ? key : Quoted(key)));
}

absl::StatusOr<std::vector<std::string>> TomlValue::Keys(size_t most) const {
  std::vector<std::string> keys;
  if (!exists()) return keys;
  const toml::table* const table = node_->value->as_table();
  if (table == nullptr) return Expected("a table");
  if (table->size() > most) return Mistake(table->size(), " keys are over the limit of ", most);
  for (const auto& entry : *table) keys.emplace_back(entry.first.str());
  std::ranges::sort(keys, {}, [&](const std::string& key) {
    const toml::source_position start = table->get(key)->source().begin;
    return std::pair(start.line, start.column);
  });
  return keys;
}

absl::Status TomlValue::CheckKeys(const std::vector<std::string>& known) const {
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> keys, Keys(SIZE_MAX));
  for (const std::string& key : keys) {
    if (std::ranges::count(known, key) == 0)
      return (*this)[key].Mistake(UnknownName("key", key, known).message());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TomlValue>> TomlValue::Items(size_t least, size_t most) const {
  const toml::array* const array = exists() ? node_->value->as_array() : nullptr;
  const size_t count = array != nullptr ? array->size() : exists() ? 1 : 0;
  if (count < least) return Expected("at least one value");
  if (count > most) return Mistake(count, " values are over the limit of ", most);
  if (array == nullptr) return std::vector(count, *this);
  std::vector<TomlValue> items;
  for (const toml::node& item : *array) items.push_back(At({node_->document, &item}, key_));
  return items;
}

absl::StatusOr<std::string> TomlValue::String() const {
  if (!exists() || !node_->value->is_string()) return Expected("a string");
  return node_->value->as_string()->get();
}

absl::StatusOr<bool> TomlValue::Boolean(bool usual) const {
  if (!exists()) return usual;
  if (!node_->value->is_boolean()) return Expected("true or false");
  return node_->value->as_boolean()->get();
}

absl::StatusOr<std::string> TomlValue::Text() const {
  if (!exists() || node_->value->is_string()) return String();
  if (const auto* truth = node_->value->as_boolean()) return truth->get() ? "1" : "0";
  if (const auto* integer = node_->value->as_integer()) return absl::StrCat(integer->get());
  const auto* real = node_->value->as_floating_point();
  if (real == nullptr) return Expected("a number or a string");
  std::array<char, 32> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), real->get()).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace skud
