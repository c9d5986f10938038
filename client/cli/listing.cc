#include "client/cli/listing.h"

#include <filesystem>

#include "client/cli/terminal.h"
#include "core/base/text.h"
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

absl::StatusOr<v1::ListRequest> ListRequestOf(const Invocation& invocation) {
  v1::ListRequest request;
  request.set_fleet(invocation.fleet);
  v1::Filter& filter = *request.mutable_filter();
  filter.set_provisional(invocation.provisional);
  filter.set_category(invocation.category);
  filter.set_op(invocation.op);
  filter.set_element(invocation.element);
  filter.set_arch(invocation.arch);
  filter.set_backend(invocation.backend);
  filter.set_pinned(invocation.pinned);
  SKUD_RETURN_IF_ERROR(CheckAscii(invocation.op));
  SKUD_RETURN_IF_ERROR(FromProto(filter).status());
  return request;
}

absl::StatusOr<int> ReadListing(const Invocation& invocation, const v1::ListRequest& request,
                                const SendListing& receive) {
  int skipped = 0;
  const auto count = [&](const v1::ListResponse& part) {
    skipped += part.skipped();
    return receive(part);
  };
  if (invocation.database.empty()) {
    SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create(OptionsOf(invocation)));
    SKUD_RETURN_IF_ERROR(connection->Read(&Connection::Stub::List, request, {}, count));
  } else {
    SKUD_RETURN_IF_ERROR(
        InContext(invocation.database, ListFile(invocation.database, request, count)));
  }
  if (skipped > 0)
    PrintWarning(absl::StrCat("rows skipped, since this release cannot read them: ", skipped));
  return skipped;
}

}  // namespace skud
