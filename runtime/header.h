#pragma once

namespace skud {

// A file that a kernel's source may include.
struct Header {
  const char* name;
  const char* text;
};

}  // namespace skud
