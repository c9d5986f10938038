#include "core/base/state_folder.h"

#include <pwd.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace skud {
namespace {

namespace fs = std::filesystem;

// As statfs(2) tells them: NFS, SMB, SMB2, CIFS, AFS, kAFS, Ceph, Lustre, GPFS, BeeGFS, PanFS,
// WekaFS, GFS2, OCFS2, and FUSE, which most others use.
constexpr uint32_t kNetworkTypes[] = {0x6969,     0x517B,     0xFE534D42, 0xFF534D42, 0x5346414F,
                                      0x6B414653, 0x00C36400, 0x0BD00BD0, 0x47504653, 0x19830326,
                                      0xAAD7AAEA, 0x18031977, 0x01161970, 0x7461636F, 0x65735546};

// The XDG specification has a relative path ignored.
fs::path FolderIn(const char* parent, const char* rest) {
  if (parent == nullptr || *parent != '/') return {};
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::path(parent) / rest, error);
  return error ? fs::path(parent) / rest : real;
}

fs::path UnderHome(const char* home) { return FolderIn(home, ".local/state/skud"); }

}  // namespace

fs::path StateFolder() {
  const fs::path stated = FolderIn(std::getenv("XDG_STATE_HOME"), "skud");
  return stated.empty() ? UnderHome(std::getenv("HOME")) : stated;
}

bool IsStateFolderMoved() {
  passwd entry{};
  passwd* user = nullptr;
  std::string room(16 << 10, 0);
  getpwuid_r(geteuid(), &entry, room.data(), room.size(), &user);
  const fs::path folder = StateFolder();
  return !folder.empty() && (user == nullptr || folder != UnderHome(user->pw_dir));
}

bool IsOnNetwork(const fs::path& path) {
  struct statfs facts{};
  if (statfs(path.c_str(), &facts) != 0)
    return path.has_relative_path() && IsOnNetwork(path.parent_path());
  return std::ranges::count(kNetworkTypes, static_cast<uint32_t>(facts.f_type)) > 0;
}

}  // namespace skud
