#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/number.h"
#include "core/plan.h"
#include "core/problem.h"
#include "kernels/lowering/function.h"
#include "kernels/ops/range.h"

namespace skud {

class AttributeReader;
struct Call;
struct Lowered;
struct Terms;
struct UserOp;

enum class PadMode : uint8_t { kConstant = 1, kReflect = 2, kReplicate = 3, kCircular = 4 };

// A problem's attributes, checked, with defaults filled in and dims counted from the front.
struct Attributes {
  int dim = 0;
  Dims dims;
  Dims amounts;  // pad's pairs, repeat's repeats, roll's shifts or write_slice's starts.
  int64_t diagonal = 0;
  PadMode mode = PadMode::kConstant;
  Number value = 0;                    // Or a norm's eps.
  std::shared_ptr<const Terms> terms;  // fused's expressions.
};

// How far a computed float may be from the exact result: half an ulp of its element for the one
// rounding, and this many ulps of the math precision at the largest magnitude on the way.
inline constexpr int kMathUlps = 4;

// One output element, as an op's definition gives it.
struct Expected {
  ElementBits bits{};
  // For a float that is computed, not moved, these stand in for the bits: the unrounded result, and
  // the largest magnitude on the way to it, which scales the rounding error.
  std::optional<double> value;
  double magnitude = 0;
  // A chain's reference instead bounds the stored result. `magnitude` is then the width of those
  // bounds before the last rounding.
  std::optional<Range> range;
};

// Reads an operand's elements, as they were before the op ran.
struct ReadElement {
  std::function<ElementBits(int operand, const Dims& coordinates)> bits;
  std::function<Number(int operand, int64_t position)> number;  // Quick enough for a long sum.
  mutable std::any memo;  // What a reference has worked out from these operands, to use again.

  ElementBits operator()(int operand, const Dims& coordinates) const {
    return bits(operand, coordinates);
  }
};

// For references: an integer cut to an element's width, and a magnitude that ignores infinities.
ElementBits Wrapped(Element element, __int128_t value);
double FiniteMagnitude(double value);

// What an elementwise op makes of one or two numbers.
struct Formula {
  double (*real)(double a, double b) = nullptr;
  __int128_t (*integer)(__int128_t a, __int128_t b) = nullptr;
};

inline constexpr int kNoAux = -1;
inline constexpr int kAllAux = -2;  // Each operand may have any of the op's elements.

// Checks shapes and attributes, and completes the call's attributes and tensors.
using CheckFunction = absl::Status(AttributeReader& reader, Call& call);

// The element at `at` of the written tensor in `slot`. It shares no code with lowering.
using ReferenceFunction = Expected(const Call& call, int slot, const Dims& at,
                                   const ReadElement& read);

// For a call that writes at least one element.
using LowerFunction = Lowered(const Call& call);

// The elements that an op takes.
struct ElementSet {
  const char* description;
  bool (*contains)(Element element);
};

// One entry of the op table.
struct Op {
  const char* name;
  Category category;
  uint16_t number;
  const char* usage;
  ElementSet elements;
  int min_operands;
  int max_operands;
  int aux_operand;  // A condition or indices, or kNoAux. All others must have one element, the
                    // call's.
  CheckFunction* check;
  ReferenceFunction* reference;
  LowerFunction* lower;
  Formula formula;                      // For a reference that several ops share.
  Function function = Function::kCopy;  // What a chain lowers a call of it to.
};

// A problem that its op has accepted.
struct Call {
  const Op* op = nullptr;
  Problem problem;
  Element element = Element::kF32;
  std::optional<Element> aux_element;
  std::optional<Layout> layout;
  std::optional<Epilogue> epilogue;
  int64_t terms = 1;  // The most inputs that are folded into one output.
  Attributes attributes;
  std::vector<Tensor> tensors;         // Each operand, then each new output.
  std::shared_ptr<const UserOp> user;  // If a user defined the op.
  Dims symbols;                        // The values of that one's symbols.

  const Operand& view(int slot) const { return tensors[slot].view; }
  int operand_count() const { return static_cast<int>(problem.operands.size()); }
};

std::span<const Op> AllOps();
absl::StatusOr<const Op*> FindOp(absl::string_view name);

// InvalidArgument, naming the op and the value, for a problem that means nothing. `user`, if
// there is one, is the op that the problem names.
absl::StatusOr<Call> CheckProblem(Problem problem, std::shared_ptr<const UserOp> user = nullptr);

// What an element is computed in: f32 for the narrower floats, and otherwise itself.
Element MathElement(Element element);

}  // namespace skud
