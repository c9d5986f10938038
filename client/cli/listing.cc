#include "client/cli/listing.h"

#include <filesystem>

#include "client/cli/terminal.h"
#include "core/text.h"
#include "db/sqlite_store.h"
#include "proto/decisions.h"

namespace skud {
namespace {

absl::Status ListFile(const std::string& path, const v1::ListRequest& request,
                      const SendListing& receive) {
  SKUD_ASSIGN_OR_RETURN(const Filter filter, FromProto(request.filter()));
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return Invalid("there is no such file");
  const auto store = SqliteStore::OpenForReading(path);
  const auto list = [&](const PageRequest& page) { return (*store)->List(filter, page); };
  const absl::Status status =
      store.ok() ? ListAsProtos(list, request.with_races(), receive) : store.status();
  return absl::IsDataLoss(status) ? Invalid(status.message()) : status;
}

}  // namespace

absl::StatusOr<v1::Filter> FilterOf(const Invocation& invocation) {
  v1::Filter filter;
  filter.set_category(invocation.category);
  filter.set_op(invocation.op);
  filter.set_element(invocation.element);
  filter.set_arch(invocation.arch);
  filter.set_backend(invocation.backend);
  filter.set_pinned(invocation.pinned);
  SKUD_RETURN_IF_ERROR(CheckAscii(invocation.op));
  SKUD_RETURN_IF_ERROR(FromProto(filter).status());
  return filter;
}

absl::StatusOr<v1::ListResponse> ListingOf(const Invocation& invocation, bool with_races,
                                           int at_most) {
  v1::ListRequest request;
  SKUD_ASSIGN_OR_RETURN(*request.mutable_filter(), FilterOf(invocation));
  request.set_fleet(invocation.fleet);
  request.set_with_races(with_races);
  v1::ListResponse all;
  const auto receive = [&](const v1::ListResponse& part) {
    const int skipped = all.skipped() + part.skipped();
    all.MergeFrom(part);
    all.set_skipped(skipped);
    if (all.plans_size() <= at_most) return absl::OkStatus();
    return Invalid("over the limit of ", at_most,
                   " decisions match; narrow them with --op or --arch");
  };
  if (invocation.database.empty()) {
    SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
    SKUD_RETURN_IF_ERROR(connection->Read(&Connection::Stub::List, request, {}, receive));
  } else {
    SKUD_RETURN_IF_ERROR(
        InContext(invocation.database, ListFile(invocation.database, request, receive)));
  }
  if (all.skipped() > 0)
    PrintWarning(
        absl::StrCat("rows skipped, since this release cannot read them: ", all.skipped()));
  return all;
}

}  // namespace skud
