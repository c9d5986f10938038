#pragma once

#include <cstdlib>
#include <iostream>

#include "absl/strings/string_view.h"

namespace skud::test {

// Each target defines it. It must return, whatever the input.
void Fuzz(absl::string_view input);

inline void Require(bool holds, absl::string_view what) {
  if (holds) return;
  std::cerr << "broken: " << what << "\n";
  std::abort();
}

}  // namespace skud::test
