#pragma once

#include <memory>
#include <span>

#include "absl/strings/string_view.h"
#include "kernels/op/task.h"

// The ops of every kind of computation.

namespace skud {

// Those that are built in, by category and number.
std::span<const Op> AllOps();

// InvalidArgument, with any name that is near, if there is none.
absl::StatusOr<std::shared_ptr<const Op>> FindOp(absl::string_view name);

// The op that another process has by that name and with that source.
absl::StatusOr<std::shared_ptr<const Op>> RestoreOp(absl::string_view name, const OpSource& source);

// For a built-in op.
absl::StatusOr<Task> MakeTask(Problem problem, const DeviceInfo& device, bool wide_index = false);

}  // namespace skud
