#include "db/fleet_store.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "db/fleet_schema.h"
#include "db/json_rows.h"

namespace skud {
namespace {

// Named, so that a later release's columns get their defaults.
constexpr char kColumns[] =
    "key, kernels, compiler, category, op, op_name, element, arch, backend, math_precision, "
    "accumulator, bit_stable_on_same_hardware, deterministic, variant, workspace_bytes, problem, "
    "time_us, default_time_us, bytes_moved, bandwidth_bytes_per_s, provisional, tuned_at, trials, "
    "node";

// Those that a listing needs.
constexpr char kBriefColumns[] =
    "key, kernels, compiler, op, backend, math_precision, accumulator, "
    "bit_stable_on_same_hardware, deterministic, variant, problem, workspace_bytes, time_us, "
    "bytes_moved, bandwidth_bytes_per_s, provisional, tuned_at";

constexpr size_t kMaxDetailBytes = 400;  // A compiler's complaint may be long.

// The statements on leases take a Lease as $1 to $4.
constexpr char kThisLease[] = " WHERE (key, kernels, compiler, holder) = ($1, $2, $3, $4)";

std::vector<std::string> ValuesOf(const FleetStore::Lease& lease,
                                  std::initializer_list<std::string> more = {}) {
  std::vector<std::string> values{lease.key, lease.environment.kernels, lease.environment.compiler,
                                  lease.holder};
  values.insert(values.end(), more);
  return values;
}

std::string Interval(absl::Duration duration) {
  return absl::StrCat(absl::ToInt64Milliseconds(duration), " milliseconds");
}

std::string StorableDetail(const Trial& trial) {
  return absl::StrReplaceAll(trial.detail.substr(0, kMaxDetailBytes), {{{"\0", 1}, ""}});
}

JsonValue RowOf(const Decision& decision, const std::string& node) {
  JsonValue row = ToJsonRow(ColumnsOf(decision));
  row["node"] = node;
  JsonValue& trials = row["trials"] = JsonValue::array();
  for (Trial trial : decision.trials) {
    trial.detail = StorableDetail(trial);
    trials.push_back(ToJsonRow(ColumnsOf(trial)));
  }
  return row;
}

std::string JsonOf(std::span<const Decision> decisions, const std::string& node) {
  JsonValue rows = JsonValue::array();
  for (const Decision& decision : decisions) rows.push_back(RowOf(decision, node));
  return Dump(rows);
}

// The rows that a parameter holds as JSON.
std::string Given(const char* parameter) {
  return absl::StrCat("json_populate_recordset(NULL::skud_decisions, ", parameter, ") given");
}

// Stores them, if `condition` is true.
std::string Upsert(const char* parameter, const char* condition) {
  return absl::StrCat("INSERT INTO skud_decisions AS old (", kColumns, ") SELECT ", kColumns,
                      " FROM ", Given(parameter), " WHERE ", condition,
                      " ON CONFLICT (key, kernels, compiler) DO UPDATE SET (", kColumns,
                      ") = (excluded.", absl::StrReplaceAll(kColumns, {{", ", ", excluded."}}),
                      ")");
}

// The condition ends the leases first, which is the order in which a holder takes its locks.
std::string RevokeAndUpsert() {
  return absl::StrCat(
      "WITH revoked AS (DELETE FROM skud_leases WHERE (key, kernels, compiler) IN "
      "(SELECT key, kernels, compiler FROM ",
      Given("$1"), ") RETURNING 1) ", Upsert("$1", "(SELECT count(*) FROM revoked) >= 0"));
}

// A row of any of the tables.
void AddTo(FleetStore::Found& found, const JsonValue& object, const Row& row) {
  const Environment environment{row.Text("kernels"), row.Text("compiler")};
  if (object.contains("holder")) {
    found.leases.push_back({row.Text("key"), environment, row.Text("holder")});
  } else if (object.contains("revision")) {
    found.changes.emplace_back(environment, row.Integer("revision"));
  } else if (object.contains("key")) {
    found.decisions.emplace_back(environment, ReadForeignDecision(object));
  } else if (const auto trial = Guarded([&] { return ReadTrial(row); });
             trial.ok() && trial->is_condemning()) {
    found.condemned.emplace_back(environment, *trial);
  }
}

// What follows SELECT's columns for one page of a filter's rows, with its parameters.
std::pair<std::string, std::vector<std::string>> PageOf(const Filter& filter,
                                                        const std::string& from) {
  const std::array<std::string, 3> after = SplitPlace(from);
  std::vector<std::string> values(after.begin(), after.end());
  std::string sql = " FROM skud_decisions d WHERE (key, kernels, compiler) > ($1, $2, $3)";
  for (const auto& [name, value] : ColumnsOf(filter)) {
    values.push_back(std::get<std::string>(value));
    absl::StrAppend(&sql, " AND ", name, " = $", values.size());
  }
  return {absl::StrCat(sql, " ORDER BY key, kernels, compiler LIMIT ", kPageRows), values};
}

// Hands `visit` each row of a result whose rows are JSON.
absl::Status ForEachRow(const absl::StatusOr<std::vector<std::string>>& rows,
                        const std::function<void(const JsonValue&, const Row&)>& visit) {
  if (!rows.ok()) return rows.status();
  for (const std::string& text : *rows) {
    SKUD_ASSIGN_OR_RETURN(const JsonValue object, ParseRow(text));
    SKUD_RETURN_IF_ERROR(Guarded([&] {
      visit(object, JsonRow(object));
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t FleetStore::Found::RevisionOf(const Environment& environment) const {
  int64_t last = 0;
  for (const auto& [changed, revision] : changes) {
    if (changed == environment || changed == Environment{}) last = std::max(last, revision);
  }
  return last;
}

absl::StatusOr<FleetStore> FleetStore::Connect(const std::string& url, absl::Duration timeout) {
  SKUD_ASSIGN_OR_RETURN(Postgres postgres, Postgres::Connect(url, timeout));
  SKUD_RETURN_IF_ERROR(PrepareFleetSchema(postgres));
  return FleetStore(std::move(postgres));
}

absl::StatusOr<bool> FleetStore::GivesARow(const std::string& sql,
                                           const std::vector<std::string>& values) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> rows, postgres_.Run(sql, values));
  return !rows.empty();
}

absl::StatusOr<FleetStore::State> FleetStore::GetState() {
  State state;
  SKUD_RETURN_IF_ERROR(ForEachRow(postgres_.Run(R"sql(
        SELECT json_build_object(
          'id', id,
          'predecessor', to_json(skud_fleet) ->> 'predecessor',
          'revision', (SELECT max(revision) FROM skud_changes),
          'writable', has_table_privilege('skud_leases', 'INSERT') AND
                      current_setting('transaction_read_only') = 'off',
          'incarnation', concat(extract(epoch FROM pg_postmaster_start_time()), pg_is_in_recovery(),
                                pg_relation_filenode('skud_decisions'), current_database()))
        FROM skud_fleet ORDER BY id DESC)sql"),
                                  [&](const JsonValue&, const Row& row) {
                                    state = {row.Text("id"), row.Integer("revision"),
                                             row.Integer("writable") != 0, row.Text("incarnation"),
                                             row.Text("predecessor")};
                                  }));
  if (state.id.empty()) return absl::NotFoundError("its table skud_fleet is empty");
  return state;
}

absl::Status FleetStore::Succeed(const std::string& id) {
  return postgres_
      .Run(R"sql(
        UPDATE skud_fleet SET predecessor = $1
        WHERE predecessor IS NULL AND NOT EXISTS (TABLE skud_decisions)
          AND NOT EXISTS (TABLE skud_changes))sql",
           {id})
      .status();
}

absl::StatusOr<FleetStore::Found> FleetStore::Find(const std::string& key) {
  Found found;
  SKUD_RETURN_IF_ERROR(
      ForEachRow(postgres_.Run(R"sql(
        (SELECT row_to_json(d) FROM skud_decisions d WHERE key = $1
         ORDER BY kernels = '*' DESC, tuned_at DESC LIMIT 64)
        UNION ALL
        (SELECT row_to_json(c) FROM skud_condemned c WHERE key_group = $2 LIMIT 1024)
        UNION ALL
        SELECT row_to_json(c) FROM skud_changes c WHERE key = $1
        UNION ALL
        SELECT row_to_json(l) FROM skud_leases l WHERE key = $1 AND expires_at > now())sql",
                               {key, GroupOf(key)}),
                 [&](const JsonValue& object, const Row& row) { AddTo(found, object, row); }));
  return found;
}

absl::StatusOr<std::map<std::string, FleetStore::Found>> FleetStore::Survey(
    std::span<const Decision> of) {
  std::map<std::string, Found> all;
  JsonValue keys = JsonValue::array();
  for (const Decision& decision : of) keys.push_back(ToString(decision.key));
  const char* const wanted = " WHERE key = ANY (ARRAY(SELECT json_array_elements_text($1)))";
  SKUD_RETURN_IF_ERROR(ForEachRow(
      postgres_.Run(
          absl::StrCat("SELECT row_to_json(d) FROM (SELECT ", kBriefColumns, " FROM skud_decisions",
                       wanted, ") d UNION ALL SELECT row_to_json(c) FROM skud_changes c", wanted),
          {Dump(keys)}),
      [&](const JsonValue& object, const Row& row) { AddTo(all[row.Text("key")], object, row); }));
  return all;
}

absl::StatusOr<bool> FleetStore::Take(const Lease& lease, absl::Duration duration) {
  return GivesARow(R"sql(
        INSERT INTO skud_leases AS held (key, kernels, compiler, holder, expires_at)
        VALUES ($1, $2, $3, $4, now() + $5::interval)
        ON CONFLICT (key, kernels, compiler) DO UPDATE
        SET holder = excluded.holder, expires_at = excluded.expires_at
        WHERE held.holder = excluded.holder OR held.expires_at <= now()
        RETURNING 1)sql",
                   ValuesOf(lease, {Interval(duration)}));
}

absl::Status FleetStore::Renew(const Lease& lease, absl::Duration duration) {
  return postgres_
      .Run(absl::StrCat("UPDATE skud_leases SET expires_at = now() + $5::interval", kThisLease,
                        " AND expires_at > now()"),
           ValuesOf(lease, {Interval(duration)}))
      .status();
}

absl::Status FleetStore::Release(const Lease& lease) {
  return postgres_.Run(absl::StrCat("DELETE FROM skud_leases", kThisLease), ValuesOf(lease))
      .status();
}

absl::StatusOr<bool> FleetStore::Publish(const Decision& decision, const std::string& holder) {
  return GivesARow(absl::StrCat("WITH lease AS (DELETE FROM skud_leases", kThisLease,
                                " AND expires_at > now() RETURNING 1), stored AS (",
                                Upsert("$5", "EXISTS (TABLE lease)"), R"sql(
        RETURNING trials),
        condemned AS (
          INSERT INTO skud_condemned (key_group, kernels, compiler, variant, outcome, error, detail)
          SELECT $6, $2, $3, t.* FROM stored,
            json_to_recordset(trials) t(variant text, outcome text, error float8, detail text)
          WHERE outcome IN ('wrong', 'faulted', 'hung') AND $2 <> '*'
          ORDER BY variant ON CONFLICT DO NOTHING)
        TABLE lease)sql"),
                   ValuesOf({ToString(decision.key), decision.environment, holder},
                            {JsonOf({&decision, 1}, holder), GroupOf(decision.key)}));
}

absl::Status FleetStore::Condemn(const Condemnation& condemnation) {
  const auto& [group, environment, problem, trial] = condemnation;
  return postgres_
      .Run(R"sql(
        INSERT INTO skud_condemned (key_group, kernels, compiler, variant, outcome, detail)
        VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (key_group, kernels, compiler, variant)
        DO UPDATE SET outcome = excluded.outcome, detail = excluded.detail)sql",
           {group, environment.kernels, environment.compiler, trial.variant, NameOf(trial.outcome),
            StorableDetail(trial)})
      .status();
}

absl::Status FleetStore::Pin(const Decision& pin, const std::string& node) {
  return postgres_.Run(RevokeAndUpsert(), {JsonOf({&pin, 1}, node)}).status();
}

absl::Status FleetStore::Seed(std::span<const Decision> decisions, const std::string& node) {
  return postgres_
      .Run(RevokeAndUpsert() + " WHERE old.provisional AND NOT excluded.provisional",
           {JsonOf(decisions, node)})
      .status();
}

absl::StatusOr<std::vector<FleetStore::Change>> FleetStore::ChangesAfter(int64_t revision) {
  std::vector<Change> changes;
  SKUD_RETURN_IF_ERROR(ForEachRow(postgres_.Run("SELECT row_to_json(c) FROM skud_changes c WHERE "
                                                "revision > $1 ORDER BY revision LIMIT $2",
                                                {absl::StrCat(revision), absl::StrCat(kPageRows)}),
                                  [&](const JsonValue&, const Row& row) {
                                    changes.push_back({row.Integer("revision"), row.Text("key")});
                                  }));
  return changes;
}

absl::StatusOr<Page> FleetStore::List(const Filter& filter, const PageRequest& request) {
  const auto [rows, values] = PageOf(filter, request.from);
  const char* columns = request.with_trials ? "*" : kBriefColumns;
  Page page;
  SKUD_RETURN_IF_ERROR(ForEachRow(
      postgres_.Run(absl::StrCat("SELECT row_to_json(p) FROM (SELECT ", columns, rows, ") p"),
                    values),
      [&](const JsonValue& object, const Row& row) {
        absl::StatusOr<Decision> decision = ReadForeignDecision(object);
        if (decision.ok()) {
          page.decisions.push_back(*std::move(decision));
        } else {
          ++page.skipped;
        }
        if (std::ssize(page.decisions) + page.skipped == kPageRows) page.next = PlaceOfRow(row);
      }));
  return page;
}

absl::StatusOr<FleetStore::Forgotten> FleetStore::Forget(const Filter& filter,
                                                         const std::string& from) {
  const auto [rows, values] = PageOf(filter, from);
  Forgotten forgotten;
  SKUD_RETURN_IF_ERROR(ForEachRow(postgres_.Run(absl::StrCat(R"sql(
        WITH gone AS (
          DELETE FROM skud_decisions WHERE (key, kernels, compiler) IN (
            SELECT key, kernels, compiler)sql",
                                                             rows, R"sql()
          RETURNING key, kernels, compiler),
        revoked AS (DELETE FROM skud_leases WHERE (key, kernels, compiler) IN (TABLE gone)),
        pardoned AS (
          DELETE FROM skud_condemned WHERE key_group IN (
            SELECT regexp_replace(key, '[^|]*$', '') FROM gone WHERE kernels <> '*'))
        SELECT row_to_json(gone) FROM gone ORDER BY key, kernels, compiler)sql"),
                                                values),
                                  [&](const JsonValue&, const Row& row) {
                                    if (++forgotten.count == kPageRows)
                                      forgotten.next = PlaceOfRow(row);
                                  }));
  return forgotten;
}

}  // namespace skud
