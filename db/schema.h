#pragma once

#include "db/sqlite.h"

namespace skud {

// The `user_version` of the files that this release writes.
int SchemaVersion();

// The file's version, which is 0 if it is new. InvalidArgument if it is another program's database;
// FailedPrecondition if a newer release wrote it.
absl::StatusOr<int> VersionOf(Sqlite& sqlite);

// Brings a file up to SchemaVersion(), all at once or not at all.
absl::Status Migrate(Sqlite& sqlite);

}  // namespace skud
