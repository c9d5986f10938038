#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace skud {

// XXH3, which unlike absl::Hash is the same in every process and release.
uint64_t Hash64(absl::string_view bytes);

// The 128-bit form, as 32 hexadecimal digits.
std::string Digest(absl::string_view bytes);

// 64 hexadecimal digits, for what no one must be able to make collide.
std::string Sha256(absl::string_view bytes);

// 32 hexadecimal digits that no one can guess.
std::string RandomToken();

}  // namespace skud
