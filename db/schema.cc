#include "db/schema.h"

#include <array>

#include "core/base/status.h"

namespace skud {
namespace {

constexpr int64_t kApplicationId = 0x736B7564;  // "skud"

// Entry i takes a file from version i to i + 1. A released entry never changes: add another.
constexpr std::array kMigrations{R"sql(
CREATE TABLE decisions (
  id               INTEGER PRIMARY KEY,
  -- The tuning key, whole and then in parts.
  key              TEXT NOT NULL,
  category         TEXT NOT NULL,
  op               INTEGER NOT NULL,
  op_name          TEXT NOT NULL,
  element          TEXT NOT NULL,
  aux_element      TEXT,
  layout           TEXT,
  epilogue         TEXT,
  arch             TEXT NOT NULL,
  device_model     TEXT NOT NULL,
  contract         TEXT NOT NULL,
  structure        TEXT NOT NULL,
  extents          TEXT NOT NULL,
  -- The environment. Under another, the decision is only a hint.
  kernels          TEXT NOT NULL,
  compiler         TEXT NOT NULL,
  -- The last driver that the winner was verified under.
  driver           TEXT NOT NULL,
  -- The winner: the rest of its KernelSku, its PrecisionGuarantee and its variant.
  backend          TEXT NOT NULL,
  math_precision   TEXT NOT NULL,
  accumulator      TEXT NOT NULL,
  bit_stable_on_same_hardware INTEGER NOT NULL,
  deterministic    INTEGER NOT NULL,
  variant          TEXT NOT NULL,
  workspace_bytes  INTEGER NOT NULL,
  -- The measurement.
  problem          TEXT NOT NULL,
  time_us          REAL NOT NULL,
  bytes_moved      INTEGER NOT NULL,
  bandwidth_bytes_per_s REAL NOT NULL,
  provisional      INTEGER NOT NULL,
  tuned_at         TEXT NOT NULL,
  UNIQUE (key, kernels, compiler)
);

-- The winner's parameters, which its variant's name also spells out.
CREATE TABLE parameters (
  decision         INTEGER NOT NULL REFERENCES decisions ON DELETE CASCADE,
  name             TEXT NOT NULL,
  value            INTEGER NOT NULL,
  PRIMARY KEY (decision, name)
) WITHOUT ROWID;

-- Every candidate of a decision, best guess first.
CREATE TABLE trials (
  decision         INTEGER NOT NULL REFERENCES decisions ON DELETE CASCADE,
  position         INTEGER NOT NULL,
  variant          TEXT NOT NULL,
  outcome          TEXT NOT NULL,
  time_us          REAL NOT NULL,
  spread           REAL NOT NULL,
  samples          INTEGER NOT NULL,
  error            REAL NOT NULL,
  workspace_bytes  INTEGER NOT NULL,
  detail           TEXT NOT NULL,
  PRIMARY KEY (decision, position)
) WITHOUT ROWID;

-- Variants that were wrong, faulted or hung. A group is a key without its extents.
CREATE TABLE condemned (
  key_group        TEXT NOT NULL,
  kernels          TEXT NOT NULL,
  compiler         TEXT NOT NULL,
  variant          TEXT NOT NULL,
  outcome          TEXT NOT NULL,
  error            REAL NOT NULL,
  detail           TEXT NOT NULL,
  PRIMARY KEY (key_group, kernels, compiler, variant)
) WITHOUT ROWID;
)sql",
                                 R"sql(
ALTER TABLE decisions ADD COLUMN default_time_us REAL NOT NULL DEFAULT 0;
ALTER TABLE decisions ADD COLUMN measured_here INTEGER NOT NULL DEFAULT 1;
ALTER TABLE decisions ADD COLUMN fleet TEXT NOT NULL DEFAULT '';
UPDATE decisions SET default_time_us = trials.time_us
  FROM trials WHERE trials.decision = decisions.id AND trials.position = 0;
)sql",
                                 R"sql(
ALTER TABLE decisions ADD COLUMN fleet_revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE condemned ADD COLUMN problem TEXT NOT NULL DEFAULT '';
-- These were made on one occurrence, which a busy machine could cause.
DELETE FROM condemned WHERE outcome IN ('faulted', 'hung');
)sql",
                                 R"sql(
-- The files of users' ops. The TOML file has position 0.
CREATE TABLE definitions (
  name             TEXT NOT NULL,
  sha256           TEXT NOT NULL,
  position         INTEGER NOT NULL,
  path             TEXT NOT NULL,
  text             TEXT NOT NULL,
  PRIMARY KEY (name, position)
);

-- The trials of searches that have not yet led to a decision.
CREATE TABLE searches (
  key              TEXT NOT NULL,
  kernels          TEXT NOT NULL,
  compiler         TEXT NOT NULL,
  position         INTEGER NOT NULL,
  op_name          TEXT NOT NULL,
  problem          TEXT NOT NULL,
  variant          TEXT NOT NULL,
  outcome          TEXT NOT NULL,
  time_us          REAL NOT NULL,
  spread           REAL NOT NULL,
  samples          INTEGER NOT NULL,
  error            REAL NOT NULL,
  workspace_bytes  INTEGER NOT NULL,
  detail           TEXT NOT NULL,
  PRIMARY KEY (key, kernels, compiler, position)
) WITHOUT ROWID;
)sql"};

}  // namespace

int SchemaVersion() { return kMigrations.size(); }

absl::StatusOr<int> VersionOf(Sqlite& sqlite) {
  SKUD_ASSIGN_OR_RETURN(const int64_t application, sqlite.Integer("PRAGMA application_id"));
  SKUD_ASSIGN_OR_RETURN(const int64_t version, sqlite.Integer("PRAGMA user_version"));
  SKUD_ASSIGN_OR_RETURN(const int64_t objects,
                        sqlite.Integer("SELECT count(*) FROM sqlite_schema"));
  if (application == 0 && objects == 0) return 0;
  if (application != kApplicationId || version < 1)
    return Invalid("it is another program's database");
  if (version > SchemaVersion()) {
    return absl::FailedPreconditionError(absl::StrCat("a newer skud wrote it, in format ", version,
                                                      "; this one reads up to ", SchemaVersion()));
  }
  return static_cast<int>(version);
}

absl::Status Migrate(Sqlite& sqlite) {
  return sqlite.Transaction([&]() -> absl::Status {
    SKUD_ASSIGN_OR_RETURN(const int version, VersionOf(sqlite));
    if (version == SchemaVersion()) return absl::OkStatus();
    for (int from = version; from < SchemaVersion(); ++from)
      SKUD_RETURN_IF_ERROR(sqlite.Script(kMigrations[from]));
    return sqlite.Script(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                      "; PRAGMA user_version = ", SchemaVersion()));
  });
}

}  // namespace skud
