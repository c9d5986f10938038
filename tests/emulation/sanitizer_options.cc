#include "skud/export.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)

// Only the kernels are under test here. Fake stacks would not survive the switches between fibers.
extern "C" SKUD_API const char* __asan_default_options() {
  return "detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1:"
         "quarantine_size_mb=16:malloc_context_size=0:symbolize=0:detect_odr_violation=0";
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
