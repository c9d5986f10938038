#pragma once

#include <string>
#include <vector>

#include "skud/v1/service.pb.h"

// What this process tells the daemon at an address about itself. All are thread-safe.

namespace skud {

v1::Caller ThisCaller(const std::string& address);

// From now on this process means these files by the op's name, whoever else defines it.
void KeepDefinition(const std::string& address, v1::DefineRequest request,
                    const v1::Definition& defined);
void DropDefinition(const std::string& address, const std::string& name);

// The requests that lend the daemon each of those.
std::vector<v1::DefineRequest> Loans(const std::string& address);

}  // namespace skud
