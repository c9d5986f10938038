#pragma once

#include <span>
#include <string>

#include <nlohmann/json.hpp>

#include "core/base/status.h"
#include "db/rows.h"

// Rows as JSON objects, which is how they travel to the fleet and lie in plan sets.

namespace skud {

using JsonValue = nlohmann::ordered_json;

// Its members throw JsonValue::exception for a column of the wrong type, so use it through Guarded.
class JsonRow final : public Row {
 public:
  explicit JsonRow(const JsonValue& object) : object_(object) {}

  int64_t Integer(absl::string_view column) const override;
  double Real(absl::string_view column) const override;
  std::string Text(absl::string_view column) const override;

 private:
  const JsonValue* Find(absl::string_view column) const;

  const JsonValue& object_;
};

// The result of `read`, or InvalidArgument if the JSON that it reads is malformed.
template <typename Read>
auto Guarded(Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const JsonValue::exception& error) {
    const absl::string_view message = error.what();
    return Invalid(Quoted(message.substr(message.find(' ') + 1)));  // Without the library's tag.
  }
}

// Parses a row, whose members may be lists of further rows. Deeper values are dropped.
absl::StatusOr<JsonValue> ParseRow(absl::string_view text);

// The named columns in that order, or else all.
JsonValue ToJsonRow(const Columns& columns, std::span<const char* const> names = {});

// On one line. Bytes that are not UTF-8 are replaced.
std::string Dump(const JsonValue& value);

// With its "trials", if it has any. Whatever the row says, the decision has never been verified
// here.
absl::StatusOr<Decision> ReadForeignDecision(const JsonValue& object);

}  // namespace skud
