#pragma once

#include <stdexcept>
#include <utility>

#include "skud/status.h"

namespace skud::test {

// Throws if it is an error.
template <typename T>
T Ok(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return *std::move(result);
}

}  // namespace skud::test
