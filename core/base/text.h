#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace skud {

// A user's text made fit for a message: in quotes, escaped, and cut if it is long.
std::string Quoted(absl::string_view text);

// InvalidArgument for a name that is not among `known`. It suggests the nearest, or says where they
// are listed, or lists them.
absl::Status UnknownName(absl::string_view what, absl::string_view name,
                         const std::vector<std::string>& known,
                         absl::string_view where_listed = "");

// InvalidArgument, showing the place, if there is a byte that is not ASCII.
absl::Status CheckAscii(absl::string_view text);

// Visits the lines of a text file, whatever ends them, with no byte-order mark or outer white
// space. It passes over those that are blank or begin with '#'. An error from `visit` ends it.
using VisitLine = std::function<absl::Status(int number, absl::string_view line)>;
absl::Status ForEachLine(absl::string_view text, const VisitLine& visit);

// A decimal integer that fits an i64.
absl::StatusOr<int64_t> ParseInteger(absl::string_view text);

// Integers between separators. Empty text is an empty list.
absl::StatusOr<std::vector<int64_t>> ParseIntegers(absl::string_view text, char separator);

// Such as "512 B" or "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// Such as "3.14 us", "56.4 ms" or "12.0 s"; or "-" for 0, which means not measured.
std::string FormatTime(double microseconds);

// Such as "1 pin" or "2 pins".
std::string Counted(int64_t count, const char* noun);

}  // namespace skud
