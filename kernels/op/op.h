#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/source_files.h"
#include "core/plan/plan.h"
#include "core/problem/problem.h"
#include "kernels/compile/recipe.h"
#include "kernels/op/reference.h"
#include "kernels/op/signature.h"

namespace skud {

class AttributeReader;
class Computation;
struct Call;
struct Task;

// Checks shapes and attributes, and completes the call's attributes and tensors.
using CheckFunction = absl::Status(AttributeReader& reader, Call& call);
// The element at `at` of the written tensor in `slot`. It shares no code with lowering.
using ReferenceFunction = Expected(const Call& call, int slot, const Dims& at,
                                   const ReadElement& read);
// For a call that has an element to write. It may still give null, if it writes none of them.
using Lowered = std::shared_ptr<const Computation>;
using LowerFunction = Lowered(const Call& call);

// The elements that an op takes.
struct ElementSet {
  const char* description;
  bool (*contains)(Element element);
};

// What an op that is not built in was made from, and so what another process makes it from.
struct OpSource {
  SourceFiles files;
  // Digests of the headers from outside those files: all of them, and those that are not the
  // system's, which should be the same on every node. Each is empty if there are none.
  std::string own_includes;
  std::string all_includes;
};

// Immutable.
struct Op {
  std::string name;
  Category category;
  uint16_t number;
  Signature signature;
  ElementSet elements;
  std::string meaning;  // A sentence or two, for the manual and for Python's help.
  std::function<CheckFunction> check;
  std::function<ReferenceFunction> reference;
  std::function<LowerFunction> lower;

  // In place of `reference`: a program for `cpu` that writes every output.
  std::function<Recipe(const Task& task, const DeviceInfo& cpu)> reference_program;
  OpSource source;
  std::string sha256;  // Of its source, which holds all its kernels. Empty if it has none.
};

// The attributes that many ops have, checked, with defaults filled in and dims counted from the
// front.
struct Attributes {
  int dim = 0;
  Dims dims;
  Dims amounts;      // pad's pairs, repeat's repeats, roll's shifts or write_slice's starts.
  Number value = 0;  // Or a norm's eps.
};

// A problem that its op has accepted.
struct Call {
  std::shared_ptr<const Op> op;
  Problem problem;
  Element element = Element::kF32;
  std::optional<Element> aux_element;
  std::optional<Layout> layout;
  std::optional<Epilogue> epilogue;
  int64_t terms = 1;  // The most inputs that are folded into one output.
  Attributes attributes;
  std::any extra;  // Whatever else the op's check leaves for its reference and its lowering.
  std::vector<Tensor> tensors;       // Each operand, then each new output.
  int own_operands = 0;              // Those before the ones that a product's `in=` names.
  std::shared_ptr<const Call> then;  // A product's epilogue, as a chain. Null if it has none.

  const Operand& view(int slot) const { return tensors[slot].view; }
  int operand_count() const { return static_cast<int>(problem.operands.size()); }
  bool is_bit_stable() const { return problem.contract.fixes_order(); }
  bool is_batch_invariant() const { return problem.contract.batch_invariant; }

  template <typename T>
  const T& extra_as() const {
    return *std::any_cast<T>(&extra);
  }
};

// InvalidArgument, naming the op and the value, for a problem that means nothing.
absl::StatusOr<Call> CheckProblem(std::shared_ptr<const Op> op, Problem problem);

// What an element is computed in: f32 for the narrower floats, and otherwise itself.
Element MathElement(Element element);

}  // namespace skud
