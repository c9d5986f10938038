#pragma once

// What comes before a user's C++.

#include <stddef.h>
#include <stdint.h>

#include "kernels/user/signature.cuh"

#define SKUD_HOST_ENTRY extern "C" __attribute__((visibility("default"))) void

// Calls the function with kWords pointers and symbols, and then with the tasks if it takes them.
template <int kWords, typename Result, typename... Parameters>
void skud_call(Result (*function)(Parameters...), const void* words, long long begin,
               long long end) {
  long long all[kWords + 2 + sizeof...(Parameters)];
  __builtin_memcpy(all, words, kWords * sizeof(all[0]));
  all[kWords] = begin;
  all[kWords + 1] = end;
  // Unlike a function's arguments, those in braces are evaluated in order.
  struct Call {
    Call(decltype(function) callee, Parameters... arguments) { callee(arguments...); }
  };
  const long long* next = all;
  Call{function, (Parameters)*next++...};
}
