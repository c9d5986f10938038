#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

// The files of a definition.

namespace skud {

inline constexpr size_t kMaxSourceFiles = 64;
inline constexpr int64_t kMaxSourceBytes = 1 << 20;  // Of them all.

struct SourceFile {
  std::string path;  // From the TOML file's folder.
  std::string text;

  friend bool operator==(const SourceFile&, const SourceFile&) = default;
};

// The TOML file comes first.
using SourceFiles = std::vector<SourceFile>;

// With no byte-order mark and with Unix's line ends, so that all checkouts of it are the same.
absl::StatusOr<SourceFile> ReadSourceFile(const std::filesystem::path& folder,
                                          const std::string& path);

// InvalidArgument if there are none, they pass a limit, or one is not text.
absl::Status CheckSourceFiles(const SourceFiles& files);

// Of all but the name of the TOML file.
std::string Sha256Of(const SourceFiles& files);

// The file's text, with the name in each #include "NAME" replaced by rename(path), where that
// gives one. The path is from the TOML file's folder.
std::string WithIncludes(const SourceFile& file,
                         absl::FunctionRef<std::string(const std::string& path)> rename);

}  // namespace skud
