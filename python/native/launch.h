#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "python/native/request.h"

namespace skud::python {

// A tensor to allocate.
struct Allocation {
  nb::dlpack::dtype dtype;
  std::vector<int64_t> shape;
  nb::object make;  // None if the operands' framework has a table that does it.
};

// What answers all requests with one key. Python makes it, and then it does not change.
struct Launch {
  // Runs the plan with the GIL released, and gives what it wrote.
  nb::object Run(const Request& request, bool is_in_place) const;

  double due = 0;  // When to make it afresh, by time.monotonic().
  // If it is not None it is called with the same arguments, and nothing below is used.
  nb::object delegate = nb::none();

  uintptr_t plan = 0;
  nb::object owner;                 // Of the plan.
  std::vector<nb::object> scalars;  // For each number in turn, what makes a tensor of it.
  std::vector<Allocation> outputs;
  std::optional<Allocation> workspace;  // With room to align it.
  // An operand in host memory whose elements are indices, and their limit.
  std::optional<std::pair<size_t, int64_t>> indices;
};

}  // namespace skud::python
