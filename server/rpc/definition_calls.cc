#include "server/rpc/definition_calls.h"

#include "core/base/log.h"
#include "core/base/status.h"

namespace skud {
namespace {

double ChoicesOf(const std::optional<Definition::Kernel>& kernel) {
  return kernel ? Space{.parameters = kernel->parameters}.size() : 0;
}

void ToProto(const UserOp& op, v1::Definition& proto) {
  proto.set_name(op.name);
  proto.set_sha256(op.sha256);
  proto.set_usage(op.signature.usage());
  proto.set_cpu_choices(ChoicesOf(op.definition.cpu));
  proto.set_cuda_choices(ChoicesOf(op.definition.cuda));
}

void RetireOld(Node& node, const std::string& name) {
  node.planner.ForgetAnswers();
  node.tuner.Retire(name, node.definitions.Find(name).get());
}

}  // namespace

absl::Status Define(Node& node, const v1::DefineRequest& request, v1::DefineResponse& response) {
  SourceFiles files;
  for (const v1::SourceFile& file : request.files()) files.push_back({file.path(), file.text()});
  SKUD_ASSIGN_OR_RETURN(const Definitions::Shared op, node.definitions.Make(std::move(files)));
  ToProto(*op, *response.mutable_definition());
  if (request.is_lent()) {
    node.definitions.Lend(op);
    return absl::OkStatus();
  }
  SKUD_ASSIGN_OR_RETURN(const Definitions::Shared old, node.definitions.Put(op));
  if (old != nullptr) response.set_previous_sha256(old->sha256);
  response.set_warning(std::string(node.store->durability().message()));
  if (old != nullptr && old->HasKernelsOf(*op)) return absl::OkStatus();
  RetireOld(node, op->name);
  LogInfo("defined ", op->name, " as ", op->sha256);
  return absl::OkStatus();
}

absl::Status Undefine(Node& node, const v1::UndefineRequest& request) {
  const std::string name = OpName(request.name());
  SKUD_RETURN_IF_ERROR(node.definitions.Remove(name));
  RetireOld(node, name);
  LogInfo("removed the definition of ", name);
  return absl::OkStatus();
}

absl::Status ListDefinitions(const Node& node, const v1::ListDefinitionsRequest& request,
                             v1::ListDefinitionsResponse& response) {
  // For each name, the SHA-256 of the caller's own, if it has one.
  std::map<std::string, std::string> meant;
  for (const auto& entry : request.caller().definitions()) meant[entry.first] = entry.second;
  if (request.name().empty()) {
    for (const std::string& name : node.definitions.Names()) meant.try_emplace(name);
    for (const auto& [name, sha256] : meant) {
      const absl::StatusOr<Definitions::Shared> op = node.definitions.Get(name, sha256);
      if (op.ok()) ToProto(**op, *response.add_definitions());
      if (!sha256.empty()) SKUD_RETURN_IF_ERROR(op.status());
    }
    return absl::OkStatus();
  }
  const std::string name = OpName(request.name());
  SKUD_ASSIGN_OR_RETURN(const Definitions::Shared op, node.definitions.Get(name, meant[name]));
  v1::Definition& whole = *response.add_definitions();
  ToProto(*op, whole);
  for (const auto& [path, text] : op->source.files) {
    v1::SourceFile& file = *whole.add_files();
    file.set_path(path);
    file.set_text(text);
  }
  return absl::OkStatus();
}

}  // namespace skud
