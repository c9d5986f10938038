#pragma once

#include <optional>
#include <string>
#include <vector>

#include "python/native/view.h"

namespace skud::python {

// How far PyTorch's tensors are taken for more than their memory.
enum class Checks : uint8_t {
  kNone,     // The caller is compiled code.
  kChecked,  // Their storages are checked, and autograd is told of writes.
  kFull,     // And special ones are looked for.
};

// How an op's arguments are read.
struct CallRules {
  // The keywords that are attributes, if other keywords are operands. None if all are attributes.
  nb::object attributes = nb::none();
  bool is_in_place = false;  // It writes its first operand.
  Checks checks = Checks::kFull;
};

// Python's skud.Constant derives from it.
struct Constant {
  static inline uint64_t made = 0;
  uint64_t serial = made++;
};

// The arguments of one call.
struct Request {
  struct Operand {
    nb::handle object;
    std::optional<View> view;  // A number or a constant has none.
    bool is_constant = false;
  };

  Request(const CallRules& rules, const nb::args& positional, const nb::kwargs& keywords);

  std::vector<Operand> operands;
  std::vector<Operand> outputs;  // Those given as `out`.
  bool overlaps = false;         // A written tensor meets another.
  // One records gradients, is a lazy negation or conjugate, or may be being traced.
  bool has_special_tensor = false;
  // Requests with equal keys run the same plan. It holds no number that is an operand.
  std::string key;

 private:
  void Add(nb::handle value, std::vector<Operand>& to);
  void AddAttribute(nb::handle value);

  Checks checks_;
  bool has_pytorch_ = false;
};

}  // namespace skud::python
