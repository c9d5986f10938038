#include "db/fleet_schema.h"

#include <array>

#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

// Entry i takes the tables from version i to i + 1. A released entry never changes: add another.
// One that older releases cannot work with must also raise skud_fleet.oldest_usable.
constexpr std::array kMigrations{R"sql(
-- The winners, as in a node's own table. A pin has '*' for its kernels and compiler.
CREATE TABLE skud_decisions (
  key              text COLLATE "C",
  kernels          text COLLATE "C",
  compiler         text COLLATE "C",
  category         text NOT NULL,
  op               integer NOT NULL,
  op_name          text NOT NULL,
  element          text NOT NULL,
  arch             text NOT NULL,
  backend          text NOT NULL,
  math_precision   text NOT NULL,
  accumulator      text NOT NULL,
  bit_stable_on_same_hardware boolean NOT NULL,
  deterministic    boolean NOT NULL,
  variant          text NOT NULL,
  workspace_bytes  bigint NOT NULL,
  problem          text NOT NULL,
  time_us          float8 NOT NULL,
  default_time_us  float8 NOT NULL,
  bytes_moved      bigint NOT NULL,
  bandwidth_bytes_per_s float8 NOT NULL,
  provisional      boolean NOT NULL,
  tuned_at         timestamptz NOT NULL,
  trials           json NOT NULL,
  node             text NOT NULL,
  PRIMARY KEY (key, kernels, compiler)
);

-- Who is tuning what. `holder` is unique to one run of one daemon.
CREATE TABLE skud_leases (
  key              text COLLATE "C",
  kernels          text COLLATE "C",
  compiler         text COLLATE "C",
  holder           text NOT NULL,
  expires_at       timestamptz NOT NULL,
  PRIMARY KEY (key, kernels, compiler)
);

CREATE TABLE skud_condemned (
  key_group        text COLLATE "C",
  kernels          text COLLATE "C",
  compiler         text COLLATE "C",
  variant          text,
  outcome          text NOT NULL,
  error            float8,
  detail           text NOT NULL,
  PRIMARY KEY (key_group, kernels, compiler, variant)
);

-- The keys that were pinned, replaced or forgotten, which nodes poll. A first decision needs no
-- entry, since no node can hold a stale copy of it.
CREATE TABLE skud_changes (
  key              text COLLATE "C" PRIMARY KEY,
  revision         bigint NOT NULL UNIQUE
);

CREATE FUNCTION skud_note_change() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $body$
BEGIN
  -- Held until the commit, so revisions become visible in order, and no poll steps over one.
  PERFORM pg_advisory_xact_lock(1936422244, 2);
  INSERT INTO skud_changes
  SELECT coalesce(OLD.key, NEW.key), coalesce(max(revision), 0) + 1 FROM skud_changes
  ON CONFLICT (key) DO UPDATE SET revision = excluded.revision;
  RETURN NULL;
END $body$;

CREATE TRIGGER changed AFTER UPDATE OR DELETE ON skud_decisions
FOR EACH ROW EXECUTE FUNCTION skud_note_change();
CREATE TRIGGER pinned AFTER INSERT ON skud_decisions
FOR EACH ROW WHEN (NEW.kernels = '*') EXECUTE FUNCTION skud_note_change();
)sql"};

constexpr int kVersion = kMigrations.size();

// One statement, so a node that vanishes cannot leave the lock held. Its number is "skud".
std::string MigrationSql() {
  std::string sql = R"sql(
DO $migration$ BEGIN
PERFORM pg_advisory_xact_lock(1936422244, 1);
CREATE TABLE IF NOT EXISTS skud_fleet (
  id               uuid NOT NULL DEFAULT gen_random_uuid(),
  version          integer NOT NULL,
  oldest_usable    integer NOT NULL
);
INSERT INTO skud_fleet (version, oldest_usable) SELECT 0, 1 WHERE NOT EXISTS (TABLE skud_fleet);
)sql";
  for (int from = 0; from < kVersion; ++from) {
    absl::StrAppend(&sql, "IF (SELECT version FROM skud_fleet) = ", from, " THEN",
                    kMigrations[from], "UPDATE skud_fleet SET version = ", from + 1, "; END IF;\n");
  }
  return sql + "END $migration$";
}

}  // namespace

absl::Status PrepareFleetSchema(Postgres& postgres) {
  const auto rows = postgres.Run("SELECT version || ',' || oldest_usable FROM skud_fleet");
  if (!rows.ok() && !absl::IsNotFound(rows.status())) return rows.status();
  if (rows.ok() && !rows->empty()) {
    SKUD_ASSIGN_OR_RETURN(const std::vector<int64_t> versions, ParseIntegers(rows->front(), ','));
    if (versions.size() != 2 || versions[1] > kVersion) {
      return absl::FailedPreconditionError(absl::StrCat(
          "a newer skud has migrated its tables past this one's format, which is ", kVersion));
    }
    if (versions[0] >= kVersion) return absl::OkStatus();
  }
  absl::Status migrated = postgres.Run(MigrationSql()).status();
  if (!absl::IsPermissionDenied(migrated)) return migrated;
  return absl::FailedPreconditionError(absl::StrCat(
      "its tables are missing or old, and this role cannot make them: ", migrated.message()));
}

}  // namespace skud
