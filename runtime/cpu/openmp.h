#pragma once

namespace skud {

// The OpenMP runtime that this process has loaded: PyTorch's, if there is one. LLVM's and Intel's
// have GNU's entry points too.
struct OpenMp {
  // Null if there is none. It searches the loaded libraries. Thread-safe.
  static const OpenMp* Find();

  // What Find last gave.
  static const OpenMp* Known();

  // False in a forked child that may have inherited a pool without its threads, where a parallel
  // region would wait for them for ever.
  static bool HasItsThreads();

  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*processors)() = nullptr;
  int (*limit)() = nullptr;          // Of a region on the calling thread.
  int (*pause)(int kind) = nullptr;  // Null before OpenMP 5.

  friend bool operator==(const OpenMp&, const OpenMp&) = default;
};

}  // namespace skud
