#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What keeps a user's code, in a worker, from the daemon's secrets, its log and the node's memory.

namespace skud {

// Those of this process's NAME=value settings that compilers, drivers and skud's devices read.
std::vector<std::string> SettingsForWorkers();

// For a process that runs untried kernels. It dies with the thread that started it, and leaves no
// core file.
void EndWithTheParent();

// From now on this process, and each that it starts, can allocate at most so much more than it has.
// It is also the first that Linux ends when memory runs out, and what it prints is dropped.
void Confine(int64_t bytes);

// From now on this process, and each that it starts, gets only the processor time that others
// leave. It must have one thread, and a session of its own.
void DropToIdlePriority();

}  // namespace skud
