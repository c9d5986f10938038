#include "db/own_database.h"

#include <sys/utsname.h>

#include "core/base/file.h"
#include "core/base/log.h"
#include "core/base/state_folder.h"
#include "core/base/status.h"
#include "db/sqlite.h"

namespace skud {
namespace {

namespace fs = std::filesystem;

// A folder that cannot be changed is reported when the database is opened.
void MakePrivate(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  constexpr fs::perms kOthers = fs::perms::group_all | fs::perms::others_all;
  fs::permissions(folder, kOthers, fs::perm_options::remove, ignored);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.is_symlink(ignored))
      fs::permissions(entry, kOthers, fs::perm_options::remove, ignored);
  }
}

absl::Status Copy(const fs::path& from, const fs::path& to) {
  SKUD_ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(from, /*writable=*/false));
  return sqlite.CopyToFile(to);
}

}  // namespace

fs::path PrepareOwnDatabase(const fs::path& folder) {
  MakePrivate(folder);
  fs::path common = folder / "skud.db";
  if (!IsOnNetwork(folder)) return common;
  utsname host{};
  uname(&host);
  fs::path own = folder / absl::StrCat("skud.", host.nodename, ".db");
  if (IdOf(own) || !IdOf(common)) return own;
  const absl::Status copied = Copy(common, own);
  if (copied.ok()) return own;
  LogWarning("cannot copy ", common.string(), " for this host: ", copied.message());
  return absl::IsDataLoss(copied) ? own : common;
}

}  // namespace skud
