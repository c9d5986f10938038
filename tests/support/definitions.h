#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tests/support/process.h"

namespace skud::test {

using Edits = std::vector<std::pair<std::string, std::string>>;

// Writes the files of the op `twice`, which doubles a vector, on both devices. Each edit replaces
// some text in them. The CPU's kernel has the line "// Mischief." to put more in. Gives the path of
// the TOML file.
std::string WriteTwice(const TempFolder& folder, const Edits& edits = {});

// The path of a definition in examples/kernels.
std::string ExampleDefinition(const std::string& name);

// Where an edit may put more code.
inline const std::string kMischief = "// Mischief.";

}  // namespace skud::test
