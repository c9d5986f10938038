#include "kernels/user/includes.h"

#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/file.h"
#include "core/base/hash.h"
#include "runtime/cpu/compiler.h"

namespace skud {
namespace {

constexpr int64_t kMaxHeaderBytes = 64 << 20;

// The sources' #define and #include lines with no conditions, since those may turn on a parameter.
std::string DirectivesOf(const SourceFiles& files) {
  std::string directives;
  for (const SourceFile& file : std::span(files).subspan(1)) {
    for (absl::string_view line : absl::StrSplit(file.text, '\n')) {
      line = absl::StripLeadingAsciiWhitespace(line);
      if (!absl::ConsumePrefix(&line, "#")) continue;
      line = absl::StripLeadingAsciiWhitespace(line.substr(0, line.find("/*")));
      if (absl::StartsWith(line, "define")) absl::StrAppend(&directives, "#", line, "\n\n");
      if (!absl::ConsumePrefix(&line, "include")) continue;
      const absl::string_view name = line.substr(0, line.find(" //"));
      absl::StrAppend(&directives, "#if __has_include(", name, ")\n#include ", name, "\n#endif\n");
    }
  }
  return directives;
}

}  // namespace

OpSource WithIncludeDigests(SourceFiles files, const HostTarget& target) {
  const std::string directives = DirectivesOf(files);
  OpSource source{std::move(files)};
  if (!absl::StrContains(directives, "#include")) return source;
  for (const auto& [path, is_system] : FilesReadFor(target, directives)) {
    if (std::error_code gone; !std::filesystem::is_regular_file(path, gone)) continue;
    const std::string digest = Digest(ReadFile(path, kMaxHeaderBytes).value_or(""));
    source.all_includes = Digest(source.all_includes + digest);
    if (!is_system) source.own_includes = Digest(source.own_includes + digest);
  }
  return source;
}

}  // namespace skud
