#pragma once

#include <memory>
#include <utility>

// A child of fork() has its parent's sockets and none of gRPC's threads. Anything that it wrote to
// them, even a goodbye from a destructor, would corrupt the parent's connection.

namespace skud {

// From now on, notes any fork. Call it before gRPC is first used.
void WatchForForks();

// Whether this process was forked from one that had called WatchForForks.
bool IsForkedChild();

// As std::make_shared, but a forked child never destroys its copy of the object.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeParentOwned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
            if (!IsForkedChild()) delete object;
          }};
}

}  // namespace skud
