#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "skud/export.h"
#include "skud/status.h"

namespace skud {

// A tensor whose values never change, such as a weight. Plans that it is bound to share each form
// that they prepare from it. It holds the values once, in the first such form that loses nothing.
// Another form lasts as long as a plan that reads it. Cheap to copy, and thread-safe.
class SKUD_API ConstantTensor {
 public:
  struct State;
  explicit ConstantTensor(std::shared_ptr<State> state) : state_(std::move(state)) {}

  // Copies the tensor whose first element is at `first`, at any alignment. `operand` is as in a
  // problem, such as "f32:768x3072:1x768". `gpu` is an ordinal of this process, or -1 for the host.
  // On a GPU, whatever writes the tensor must be done, or be queued on the default stream.
  static Result<ConstantTensor> Copy(std::string_view operand, const void* first, int gpu = -1);

  // Writes the values to a tensor that lies as the original did. Its gaps are overwritten too.
  Status Read(void* first) const;

  // Of all its forms, just now.
  size_t bytes() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace skud
