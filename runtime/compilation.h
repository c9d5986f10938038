#pragma once

#include <cstdint>
#include <string>

// What the compilers have in common.

namespace skud {

// Whose source it is, which decides the options.
enum class Dialect : uint8_t {
  kOwn,
  kUsers,       // It has the compiler's libraries, and a*b+c may be fused.
  kUsersExact,  // The same, but every operation is rounded as it is written.
};

// The processor time that a user's source may take.
inline constexpr int kUsersCompileSeconds = 60;

// The part of a log that is fit for a message: ASCII, from the first error on, and not too long.
// A user's has only the errors, and none of the source that they quote, since it may reach the
// fleet.
std::string ErrorsIn(std::string log, Dialect dialect);

}  // namespace skud
