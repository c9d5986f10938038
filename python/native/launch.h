#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "python/native/request.h"

namespace skud::python {

// A tensor to allocate.
struct Allocation {
  DLDataType dtype;
  std::vector<int64_t> shape;
  nb::object make;    // None if the operands' framework has a table that does it.
  nb::object finish;  // Unless it is None, it turns what was written into the result.
};

// libskud would not launch a plan.
struct Refusal {
  int code;
  std::string message;
};

// What answers all requests with one key. Python makes it, and then it does not change.
struct Launch {
  // Runs the plan with the GIL released, and gives what it wrote.
  // Unless it is null, `before_step` is called ahead of each step of a sequence, with its number.
  std::variant<nb::object, Refusal> Run(const Request& request, const CallRules& rules,
                                        nb::handle before_step) const;

  double due = 0;  // When to make it afresh, by time.monotonic().
  // If it is not None it is called with the same arguments, and nothing below is used.
  nb::object delegate = nb::none();

  uintptr_t plan = 0;
  bool is_sequence = false;  // Then `plan` is one, and it has no outputs but those that are given.
  nb::object owner;          // Of the plan.
  std::vector<nb::object> scalars;  // For each number in turn, what makes a tensor of it.
  std::vector<Allocation> outputs;
  std::optional<Allocation> workspace;  // With room to align it.
  size_t host_workspace_bytes = 0;      // On the CPU, in place of that. Each thread keeps its own.
  // For a GPU's framework that has no table: what gives its stream, or else waits for the launch.
  nb::object stream = nb::none();
  nb::object wait = nb::none();
  // While PyTorch's profiler is on, this makes the launch, by calling what it is given with a
  // `before_step` or None.
  nb::object profiled = nb::none();

  // Called on a refusal, with its code, its message and then the same arguments.
  nb::object refused = nb::none();
};

}  // namespace skud::python
