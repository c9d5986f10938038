#include "server/rpc/queries.h"

#include "core/base/file.h"

namespace skud {

PlanQuery QueryOf(const std::string& problem, const std::string& device, const v1::Caller& caller) {
  PlanQuery query{problem, device};
  if (!caller.definitions().empty()) {
    const std::vector<std::string> words = SplitWords(problem);
    const auto own = caller.definitions().find(words.empty() ? "" : OpName(words[0]));
    if (own != caller.definitions().end()) query.definition = own->second;
  }
  // In a container, the caller's path may be another file's here.
  const v1::Caller::Library& cublas = caller.cublas();
  const std::optional<FileId> id = caller.has_cublas() ? IdOf(cublas.path()) : std::nullopt;
  if (id && id->second == cublas.inode()) query.cublas = {cublas.version(), cublas.path()};
  return query;
}

}  // namespace skud
