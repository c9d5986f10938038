#include "core/base/source_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr size_t kMaxPathBytes = 1024;

// Empty unless the line is #include "NAME".
absl::string_view IncludedBy(absl::string_view line) {
  for (const absl::string_view word : {"#", "include", "\""}) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::ConsumePrefix(&line, word)) return "";
  }
  return line.substr(0, line.find('"'));
}

}  // namespace

absl::StatusOr<SourceFile> ReadSourceFile(const std::filesystem::path& folder,
                                          const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(folder / path, kMaxSourceBytes);
  if (!bytes.ok()) return Invalid(bytes.status().message());
  SourceFile file{path, absl::StrReplaceAll(absl::StripPrefix(*bytes, "\xEF\xBB\xBF"),
                                            {{"\r\n", "\n"}, {"\r", "\n"}})};
  SKUD_RETURN_IF_ERROR(CheckSourceFiles({file}));
  return file;
}

absl::Status CheckSourceFiles(const SourceFiles& files) {
  if (files.empty()) return Invalid("a definition needs its TOML file");
  int64_t bytes = 0;
  for (const auto& [path, text] : files) {
    if (path.empty() || path.size() > kMaxPathBytes ||
        std::ranges::any_of(path, absl::ascii_iscntrl))
      return Invalid(Quoted(path), " is not a file's path");
    if (text.find('\0') != std::string::npos)
      return Invalid(path, " has null bytes, as UTF-16 does; save it as UTF-8");
    bytes += std::ssize(text);
  }
  if (files.size() <= kMaxSourceFiles && bytes <= kMaxSourceBytes) return absl::OkStatus();
  return Invalid(files.size(), " files of ", FormatBytes(bytes),
                 " are over a definition's limits of ", kMaxSourceFiles, " and ",
                 FormatBytes(kMaxSourceBytes));
}

std::string Sha256Of(const SourceFiles& files) {
  std::vector<std::string> parts;
  parts.reserve(files.size());
  for (const auto& [path, text] : files)
    parts.push_back(absl::StrCat(parts.empty() ? "" : path, absl::string_view("\0", 1), text));
  std::ranges::sort(parts);
  return Sha256(absl::StrJoin(parts, absl::string_view("\0", 1)));
}

std::string WithIncludes(const SourceFile& file,
                         absl::FunctionRef<std::string(const std::string& path)> rename) {
  const std::filesystem::path folder = std::filesystem::path(file.path).parent_path();
  std::vector<std::string> lines = absl::StrSplit(file.text, '\n');
  for (std::string& line : lines) {
    const absl::string_view name = IncludedBy(line);
    if (name.empty()) continue;
    const std::string other = rename((folder / std::string(name)).lexically_normal());
    if (!other.empty()) line.replace(name.data() - line.data(), name.size(), other);
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace skud
