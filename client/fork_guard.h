#pragma once

#include <memory>
#include <utility>

#include "core/base/file.h"
#include "core/base/fork.h"

// A child of fork() has its parent's sockets and none of gRPC's threads. Anything that it wrote to
// them, even a goodbye from a destructor, would corrupt the parent's connection.

namespace skud {

// From now on, notes any fork. Call it before gRPC is first used.
void WatchForForks();

// Whether this process was forked from one that had called WatchForForks.
bool IsForkedChild();

// From now on a forked child lets go of its copies of all sockets with this one's peer. Otherwise
// the daemon would keep a dead parent's buffers for as long as any child lived.
void HangUpInChildren(const Descriptor& socket);

// As std::make_shared, but a forked child never destroys its copy of the object.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeParentOwned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [born = ForkCount()](T* object) {
            if (ForkCount() == born) delete object;
          }};
}

}  // namespace skud
