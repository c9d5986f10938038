#include "server/daemon/installation.h"

#include <utility>

#include "tuner/worker/process.h"

namespace skud {

Installation::Installation() {
  std::error_code no_proc;
  program_ = std::filesystem::read_symlink("/proc/self/exe", no_proc);
  running_ = seen_ = harmless_ = IdOf(program_);
}

bool Installation::IsSuperseded() {
  const std::optional<FileId> now = IdOf(program_);
  if (std::exchange(seen_, now) != now || !now || now == harmless_) return false;
  if (WorkersAreBroken()) return true;
  harmless_ = now;
  return false;
}

}  // namespace skud
