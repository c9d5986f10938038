#include "client/define.h"

#include "client/client_state.h"
#include "client/results.h"
#include "core/base/status.h"
#include "core/definition/definition.h"

namespace skud {
namespace {

DefinedOp DefinedOpOf(const v1::Definition& proto) {
  return {proto.name(), proto.sha256(), proto.usage()};
}

}  // namespace

absl::StatusOr<v1::DefineRequest> DefineRequestFor(const std::string& toml_path) {
  SKUD_ASSIGN_OR_RETURN(const SourceFiles files, ReadDefinitionFiles(toml_path));
  v1::DefineRequest request;
  for (const auto& [path, text] : files) {
    v1::SourceFile& file = *request.add_files();
    file.set_path(path);
    file.set_text(text);
  }
  return request;
}

Result<DefinedOp> Client::Define(const std::string& toml_path) const {
  return Publish([&]() -> absl::StatusOr<DefinedOp> {
    SKUD_ASSIGN_OR_RETURN(const v1::DefineRequest request, DefineRequestFor(toml_path));
    SKUD_ASSIGN_OR_RETURN(const v1::DefineResponse response,
                          state_->connection->Call(&Connection::Stub::Define, request));
    KeepDefinition(state_->connection->address(), request, response.definition());
    ClearPlanCache();
    return DefinedOpOf(response.definition());
  }());
}

Status Client::Undefine(const std::string& name) const {
  SKUD_PUBLISH_IF_ERROR(CheckText({name}));
  v1::UndefineRequest request;
  request.set_name(name);
  const absl::Status status =
      state_->connection->Call(&Connection::Stub::Undefine, request).status();
  DropDefinition(state_->connection->address(), name);
  ClearPlanCache();
  return Publish(status);
}

Result<std::vector<DefinedOp>> Client::Definitions() const {
  const auto response =
      state_->connection->Call(&Connection::Stub::ListDefinitions, v1::ListDefinitionsRequest());
  SKUD_PUBLISH_IF_ERROR(response.status());
  std::vector<DefinedOp> all;
  for (const v1::Definition& definition : response->definitions())
    all.push_back(DefinedOpOf(definition));
  return all;
}

}  // namespace skud
