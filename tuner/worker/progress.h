#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace skud {

// It grows for as long as a tuning is getting somewhere.
using Progress = std::shared_ptr<std::atomic<int64_t>>;

}  // namespace skud
