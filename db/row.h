#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "absl/strings/string_view.h"

namespace skud {

using SqlValue = std::variant<std::monostate, bool, int64_t, double, std::string>;

// A row of SQLite, of PostgreSQL or of a plan set. A column that is null or absent is 0 or empty.
class Row {
 public:
  virtual ~Row() = default;

  virtual int64_t Integer(absl::string_view column) const = 0;
  virtual double Real(absl::string_view column) const = 0;
  virtual std::string Text(absl::string_view column) const = 0;
};

}  // namespace skud
