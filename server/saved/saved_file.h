#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/decision.h"
#include "core/plan/device_info.h"
#include "core/plan/plan.h"
#include "kernels/op/op.h"

namespace skud {

inline constexpr int64_t kMaxSavedBytes = 256 << 20;

// One program's plans, with all that it takes to serve them. docs/storage.md has the format.
struct SavedFile {
  std::string release;
  // Those that it has plans for, and last the CPU. Each has only what shapes its kernels.
  std::vector<DeviceInfo> devices;
  // A key may have several. The problem of each is one that `kernels` suffice to verify it on.
  std::vector<Decision> decisions;
  std::vector<OpSource> definitions;
  Binaries kernels;
};

std::string FormatSavedFile(const SavedFile& saved);

// InvalidArgument if it is another kind of file, is damaged, or is of a newer format.
absl::StatusOr<SavedFile> ParseSavedFile(absl::string_view bytes);

}  // namespace skud
