#pragma once

#include <filesystem>

namespace skud {

// The database in a state folder, which is first made private. In a folder that several hosts
// share, each has a file of its own, which starts as a copy of any that they had in common.
std::filesystem::path PrepareOwnDatabase(const std::filesystem::path& folder);

}  // namespace skud
