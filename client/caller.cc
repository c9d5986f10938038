#include "client/caller.h"

#include <map>

#include "core/base/file.h"
#include "core/base/fork.h"
#include "core/problem/problem.h"
#include "runtime/cuda/cublas.h"

namespace skud {
namespace {

struct OwnDefinition {
  std::string sha256;
  v1::DefineRequest loan;
};

// By name. It is for the holder of the ForkLock.
std::map<std::string, OwnDefinition>& DefinedAt(const std::string& address) {
  static auto& all = *new std::map<std::string, std::map<std::string, OwnDefinition>>;
  return all[address];
}

}  // namespace

v1::Caller ThisCaller(const std::string& address) {
  v1::Caller caller;
  const ForkLock lock;
  for (const auto& [name, own] : DefinedAt(address))
    (*caller.mutable_definitions())[name] = own.sha256;
  const CallersLibrary cublas = LoadedCublas();
  if (const std::optional<FileId> id = cublas.path.empty() ? std::nullopt : IdOf(cublas.path)) {
    caller.mutable_cublas()->set_version(cublas.version);
    caller.mutable_cublas()->set_path(cublas.path);
    caller.mutable_cublas()->set_inode(id->second);
  }
  return caller;
}

void KeepDefinition(const std::string& address, v1::DefineRequest request,
                    const v1::Definition& defined) {
  request.set_is_lent(true);
  const ForkLock lock;
  DefinedAt(address)[defined.name()] = {defined.sha256(), std::move(request)};
}

void DropDefinition(const std::string& address, const std::string& name) {
  const ForkLock lock;
  DefinedAt(address).erase(OpName(name));
}

std::vector<v1::DefineRequest> Loans(const std::string& address) {
  const ForkLock lock;
  std::vector<v1::DefineRequest> loans;
  for (const auto& [name, own] : DefinedAt(address)) loans.push_back(own.loan);
  return loans;
}

}  // namespace skud
