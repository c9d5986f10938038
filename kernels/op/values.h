#pragma once

#include <cstdint>

namespace skud {

// What the inputs of a check are filled with.
enum class Values : uint8_t {
  kRandom,
  kSpecial,  // Random, with NaN, infinities and zeros among floats, and bad ones among indices.
  kLevel,    // All floats are equal, so that rounding errors add up and a row has no variance.
  // Each of the rest is random, with some storages at the least alignment.
  kContended,   // On the CPU, threads also run the kernel against each other.
  kEdges,       // With zeros, ties and the ends of each range.
  kInfinities,  // With some among the floats that have no stated range.
  kNans,        // The same.
};

// Whether a reference may well give nothing finite for them.
inline bool AreSingular(Values values) { return values >= Values::kEdges; }

// For a message, such as ", with NaN".
inline const char* Describe(Values values) {
  constexpr const char* kTexts[] = {
      "",
      "",
      ", with all inputs equal",
      ", at 16 bytes past a multiple of 32",
      ", with zeros, ties and the ends of each range",
      ", with infinities; a range, as in \"f32[N] from -1 to 1\", leaves those out",
      ", with NaN; a range, as in \"f32[N] from -1 to 1\", leaves that out"};
  return kTexts[static_cast<int>(values)];
}

}  // namespace skud
