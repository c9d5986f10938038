#include "db/postgres.h"

#include <poll.h>

#include <algorithm>
#include <map>
#include <utility>

#include <libpq-fe.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/problem/problem.h"

namespace skud {
namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

std::string OneLine(const char* message) {
  return absl::StrJoin(SplitWords(absl::NullSafeStringView(message)), " ");
}

absl::Status ErrorOf(const PGresult* result) {
  const absl::string_view state =
      absl::NullSafeStringView(PQresultErrorField(result, PG_DIAG_SQLSTATE));
  if (state.empty()) return absl::UnavailableError(OneLine(PQresultErrorMessage(result)));
  const std::string message = OneLine(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  if (state == "42501" || state == "25006") return absl::PermissionDeniedError(message);
  if (state == "42P01") return absl::NotFoundError(message);
  if (state == "57014") return absl::DeadlineExceededError(message);
  if (absl::StartsWith(state, "40")) return absl::AbortedError(message);
  // The classes of a lost connection, exhausted resources and an operator's intervention.
  for (const char* outage : {"08", "53", "57"}) {
    if (absl::StartsWith(state, outage)) return absl::UnavailableError(message);
  }
  return absl::InternalError(message);
}

// The name of a parameter that libpq does not know, if its complaint is of one. Nothing else in a
// complaint is safe to repeat.
std::string UnknownParameter(const std::string& url, const char* complaint) {
  const std::vector<std::string> parts = absl::StrSplit(absl::NullSafeStringView(complaint), '"');
  if (parts.size() != 3 ||
      !std::ranges::all_of(parts[1], [](char c) { return absl::ascii_isalpha(c) || c == '_'; }))
    return "";
  for (const char* before : {"?", "&", " "}) {
    if (absl::StrContains(" " + url, absl::StrCat(before, parts[1], "="))) return parts[1];
  }
  return "";
}

}  // namespace

absl::StatusOr<std::string> DescribePostgresUrl(const std::string& url) {
  char* complaint = nullptr;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), &complaint), PQconninfoFree);
  const std::string unknown = UnknownParameter(url, complaint);
  PQfreemem(complaint);
  if (!unknown.empty())
    return Invalid("the fleet's URL has the parameter ", Quoted(unknown),
                   ", which libpq does not know");
  std::map<std::string, std::string> parts;
  for (auto* option = options.get(); option != nullptr && option->keyword != nullptr; ++option)
    parts[option->keyword] = option->val != nullptr ? option->val : "";
  // A bare '@' or '/' in a password puts the rest of it in these, which get logged.
  if (options == nullptr || parts["host"].find('@', 1) != std::string::npos ||
      absl::StrContains(parts["dbname"], '@') ||
      parts["port"].find_first_not_of("0123456789,") != std::string::npos) {
    return Invalid(
        "the fleet's URL is malformed; expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @, / or % in the password written as %40, %2F or %25");
  }
  return absl::StrCat(parts["user"], parts["user"].empty() ? "" : "@", parts["host"],
                      parts["port"].empty() ? "" : ":", parts["port"], "/", parts["dbname"]);
}

void Postgres::Close::operator()(pg_conn* connection) const { PQfinish(connection); }

absl::StatusOr<Postgres> Postgres::Connect(const std::string& url, absl::Duration timeout) {
  // The URL overrides what comes before it. Only the blocking call moves on from a host that hangs.
  const char* const keywords[] = {"connect_timeout", "fallback_application_name", "dbname",
                                  "client_encoding", nullptr};
  const char* const values[] = {"5", "skud", url.c_str(), "UTF8", nullptr};
  Postgres postgres;
  postgres.timeout_ = timeout;
  postgres.connection_.reset(PQconnectdbParams(keywords, values, /*expand_dbname=*/1));
  PGconn* const connection = postgres.connection_.get();
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0 ||
      PQenterPipelineMode(connection) != 1) {
    return postgres.Lost();
  }
  PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
  return postgres;
}

absl::Status Postgres::Lost() const {
  return absl::UnavailableError(OneLine(PQerrorMessage(connection_.get())));
}

absl::Status Postgres::Send(const std::string& sql, const std::vector<std::string>& parameters) {
  std::vector<const char*> values(parameters.size());
  std::ranges::transform(parameters, values.begin(), &std::string::c_str);
  const int sent =
      PQsendQueryParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                        values.data(), nullptr, nullptr, 0);
  return sent == 1 ? absl::OkStatus() : Lost();
}

absl::Status Postgres::AwaitResult(absl::Time deadline) {
  PGconn* const connection = connection_.get();
  while (true) {
    const int unsent = PQflush(connection);
    if (unsent < 0 || PQstatus(connection) != CONNECTION_OK) return Lost();
    if (PQisBusy(connection) == 0) return absl::OkStatus();
    pollfd socket{.fd = PQsocket(connection), .events = POLLIN};
    if (unsent > 0) socket.events |= POLLOUT;
    const int64_t left_ms = absl::ToInt64Milliseconds(deadline - absl::Now());
    if (poll(&socket, 1, static_cast<int>(std::max<int64_t>(left_ms, 0))) == 0) {
      return absl::DeadlineExceededError(
          absl::StrCat("it did not answer in ", absl::FormatDuration(timeout_)));
    }
    if (PQconsumeInput(connection) != 1) return Lost();
  }
}

absl::StatusOr<std::vector<std::string>> Postgres::Run(const std::string& sql,
                                                       const std::vector<std::string>& parameters) {
  for (const std::string& parameter : parameters) {
    if (absl::StrContains(parameter, '\0')) return Invalid("the fleet cannot hold a NUL byte");
  }
  // The server gives up when we do, or each abandoned statement would keep a backend waiting. No
  // timeout ends a wait for a standby, and the nodes make good what a failover loses. All before a
  // sync is one round trip.
  const absl::Time deadline = absl::Now() + timeout_;
  SKUD_RETURN_IF_ERROR(Send("BEGIN ISOLATION LEVEL READ COMMITTED", {}));
  SKUD_RETURN_IF_ERROR(Send(R"sql(
        SELECT set_config('statement_timeout', $1, true), set_config('synchronous_commit', 'local', true),
          CASE WHEN $2 <> '' THEN set_config('search_path', $2, true) END)sql",
                            {absl::StrCat(absl::ToInt64Milliseconds(timeout_)), schema_}));
  SKUD_RETURN_IF_ERROR(Send(sql, parameters));
  SKUD_RETURN_IF_ERROR(Send("COMMIT", {}));
  absl::StatusOr<std::vector<std::string>> rows = Collect(deadline);
  if (PQtransactionStatus(connection_.get()) == PQTRANS_INERROR) {
    SKUD_RETURN_IF_ERROR(Send("ROLLBACK", {}));
    SKUD_RETURN_IF_ERROR(Collect(absl::Now() + timeout_).status());
  }
  return rows;
}

// Ends a pipeline, and gives the rows of the last statement but one.
absl::StatusOr<std::vector<std::string>> Postgres::Collect(absl::Time deadline) {
  if (PQpipelineSync(connection_.get()) != 1) return Lost();
  absl::Status status;
  std::vector<std::string> rows;
  std::vector<std::string> last;
  while (true) {
    SKUD_RETURN_IF_ERROR(AwaitResult(deadline));
    const Result result(PQgetResult(connection_.get()), PQclear);
    if (result == nullptr) continue;  // Between two statements.
    if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) break;
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) status.Update(ErrorOf(result.get()));
    if (absl::IsUnavailable(status)) break;
    rows = std::exchange(last, {});
    for (int row = 0; row < PQntuples(result.get()); ++row)
      last.emplace_back(PQgetvalue(result.get(), row, 0));
  }
  if (!status.ok()) return status;
  return rows;
}

}  // namespace skud
