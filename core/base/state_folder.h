#pragma once

#include <filesystem>

namespace skud {

// Where a user's own daemon keeps its files: skud in $XDG_STATE_HOME, or else in
// $HOME/.local/state. Empty if neither is set.
std::filesystem::path StateFolder();

// Whether that is elsewhere than it would be for this user with nothing set.
bool IsStateFolderMoved();

// Whether other hosts may have the file open too. It need not exist yet.
bool IsOnNetwork(const std::filesystem::path& path);

}  // namespace skud
