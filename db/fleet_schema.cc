#include "db/fleet_schema.h"

#include <array>

#include "core/base/status.h"
#include "core/base/text.h"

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
)sql",
                                 R"sql(
CREATE UNIQUE INDEX skud_fleet_one_row ON skud_fleet ((true));

-- These were made on one occurrence, which a busy machine could cause.
DELETE FROM skud_condemned WHERE outcome IN ('faulted', 'hung');

-- A change is to one row of skud_decisions. One with no environment is to all of its key's.
ALTER TABLE skud_changes
  ADD kernels text COLLATE "C" NOT NULL DEFAULT '', ADD compiler text COLLATE "C" NOT NULL DEFAULT '',
  DROP CONSTRAINT skud_changes_pkey, ADD PRIMARY KEY (key, kernels, compiler);

-- Revisions are microseconds of the clock, so that none is used again after a restore.
CREATE OR REPLACE FUNCTION skud_note_change() RETURNS trigger LANGUAGE plpgsql AS $body$
DECLARE changed record := coalesce(OLD, NEW);
BEGIN
  -- Held until the commit, so revisions become visible in order, and no poll steps over one.
  PERFORM pg_advisory_xact_lock(1936422244, 2);
  EXECUTE format($insert$
    INSERT INTO %1$I.skud_changes (key, kernels, compiler, revision)
    SELECT $1, $2, $3, greatest(max(revision) + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
    FROM %1$I.skud_changes
    ON CONFLICT (key, kernels, compiler) DO UPDATE SET revision = excluded.revision
    $insert$, TG_TABLE_SCHEMA) USING changed.key, changed.kernels, changed.compiler;
  RETURN NULL;
END $body$;
)sql",
                                 R"sql(
-- The fleet whose place this one took while it was empty. Nodes give it only that one's pins.
ALTER TABLE skud_fleet ADD predecessor text;
)sql"};

// This release's statements work on any version from this one on.
constexpr int kOldestUsable = 1;

// The schema that has the tables. A role with the default search path also finds those that it has
// been granted in a schema named after another role.
constexpr char kSchemaSql[] = R"sql(
SELECT relnamespace::regnamespace::text FROM pg_class
WHERE relname = 'skud_fleet' AND relkind = 'r' AND (pg_table_is_visible(oid) OR
  (current_setting('search_path') = '"$user", public' AND has_table_privilege(oid, 'SELECT')))
ORDER BY pg_table_is_visible(oid) DESC, oid LIMIT 1)sql";

constexpr int kVersion = kMigrations.size();

// One statement, so a node that vanishes cannot leave the lock held. Its number is "skud".
std::string MigrationSql() {
  std::string sql = absl::StrCat(R"sql(
DO $migration$ BEGIN
PERFORM pg_advisory_xact_lock(1936422244, 1);
PERFORM set_config('search_path', known.name, true) FROM ()sql",
                                 kSchemaSql, R"sql() known(name);
CREATE TABLE IF NOT EXISTS skud_fleet (
  id               uuid NOT NULL DEFAULT gen_random_uuid(),
  version          integer NOT NULL,
  oldest_usable    integer NOT NULL
);
-- It has no key, without which a publication would forbid any change to it.
ALTER TABLE skud_fleet REPLICA IDENTITY FULL;
DELETE FROM skud_fleet WHERE ctid <> (SELECT ctid FROM skud_fleet ORDER BY version DESC, ctid LIMIT 1);
INSERT INTO skud_fleet (version, oldest_usable) SELECT 0, 1 WHERE NOT EXISTS (TABLE skud_fleet);
)sql");
  for (int from = 0; from < kVersion; ++from) {
    absl::StrAppend(&sql, "IF (SELECT version FROM skud_fleet) = ", from, " THEN",
                    kMigrations[from], "UPDATE skud_fleet SET version = ", from + 1, "; END IF;\n");
  }
  return sql + "END $migration$";
}

// Has the connection use the tables, and gives their version, or 0 if there are none.
absl::StatusOr<int64_t> FindTables(Postgres& postgres) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> schemas, postgres.Run(kSchemaSql));
  if (schemas.empty()) return 0;
  postgres.UseSchema(schemas[0]);
  const auto rows = postgres.Run("SELECT version || ',' || oldest_usable FROM skud_fleet");
  if (absl::IsNotFound(rows.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat("this role needs GRANT USAGE ON SCHEMA ", schemas[0]));
  }
  SKUD_RETURN_IF_ERROR(rows.status());
  if (rows->empty()) return 0;
  SKUD_ASSIGN_OR_RETURN(const std::vector<int64_t> versions, ParseIntegers(rows->front(), ','));
  if (versions.size() == 2 && versions[1] <= kVersion) return versions[0];
  return absl::FailedPreconditionError(absl::StrCat(
      "a newer skud has migrated its tables past this one's format, which is ", kVersion));
}

}  // namespace

absl::Status PrepareFleetSchema(Postgres& postgres) {
  SKUD_ASSIGN_OR_RETURN(const int64_t version, FindTables(postgres));
  if (version >= kVersion) return absl::OkStatus();
  absl::Status migrated = postgres.Run(MigrationSql()).status();
  if (migrated.ok()) return FindTables(postgres).status();
  if (!absl::IsPermissionDenied(migrated)) return migrated;
  if (version >= kOldestUsable) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "its tables are missing or old, and this role cannot make them: ", migrated.message()));
}

}  // namespace skud
