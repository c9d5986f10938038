#pragma once

#include <cstdint>

namespace skud {

// What the inputs of a check are filled with.
enum class Values : uint8_t {
  kRandom,
  kSpecial,  // Random, with NaN, infinities and zeros among floats, and bad ones among indices.
  kLevel,    // All floats are equal, so that rounding errors add up and a row has no variance.
};

}  // namespace skud
