#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/header.h"

namespace skud {

// A file of kernel source, as cmake/embed.cmake builds it into the program.
struct EmbeddedFile {
  Header header;
  const char* digest;  // Of its code, without comments, layout and the names of its includes.
};

// The headers that some kernels compile.
struct SourceSet {
  std::string fingerprint;      // It stays the same when a file is moved, or a comment is edited.
  std::vector<Header> headers;  // Each follows those that it includes.
};

// The named files and all that they include, from those under kernels/ and from `more`.
SourceSet SourcesOf(const std::vector<const char*>& paths, std::span<const EmbeddedFile> more = {});

}  // namespace skud
