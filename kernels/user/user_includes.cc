#include "kernels/user/user_includes.h"

#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/file.h"
#include "core/hash.h"
#include "runtime/host_compiler.h"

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

IncludeDigests DigestIncludes(const SourceFiles& files, const HostTarget& target) {
  const std::string directives = DirectivesOf(files);
  IncludeDigests digests;
  if (!absl::StrContains(directives, "#include")) return digests;
  for (const auto& [path, is_system] : FilesReadFor(target, directives)) {
    if (std::error_code gone; !std::filesystem::is_regular_file(path, gone)) continue;
    const std::string digest = Digest(ReadFile(path, kMaxHeaderBytes).value_or(""));
    digests.all = Digest(digests.all + digest);
    if (!is_system) digests.own = Digest(digests.own + digest);
  }
  return digests;
}

}  // namespace skud
