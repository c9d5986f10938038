#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/plan/key.h"
#include "core/problem/operand.h"
#include "skud/plan_source.h"
#include "skud/sku.h"
#include "skud/type.h"

namespace skud {

// One leaf of an argument. A pointer is `value` bytes from the pointer that the caller gives for
// `slot`; any other leaf is the bits of `value`, cut to its size. A 128-bit leaf takes two.
struct Word {
  int64_t value = 0;
  int slot = -1;

  friend bool operator==(const Word&, const Word&) = default;
};

// A kernel parameter, with the leaves of its type in memory order.
struct Argument {
  Type type;
  std::vector<Word> words;

  friend bool operator==(const Argument&, const Argument&) = default;
};

// A call of cuBLASLt: out = epilogue(a b + bias), for each of a batch. The output is row-major.
struct Matmul {
  struct Matrix {
    Word pointer;
    bool column_major = false;
    int64_t leading = 0;  // Strides count elements.
    int64_t batch_stride = 0;
    int alignment = 1;  // Of the pointer and both strides, in bytes.

    friend bool operator==(const Matrix&, const Matrix&) = default;
  };

  Element element = Element::kF32;
  bool tensor_cores = false;  // Whether they may be used. For f32 that means TF32.
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix a;
  Matrix b;
  Matrix out;
  Word bias;  // Its slot is -1 if there is none.
  Epilogue epilogue = Epilogue::kIdentity;
  int workspace_slot = 0;
  int64_t workspace_bytes = 0;
  // Its configuration attributes, in the library's order. They hold for one version of it. If there
  // are none, its first suggestion is used.
  std::vector<int> algorithm;
  bool has_wide_output = false;  // The output of a 16-bit product is f32.

  friend bool operator==(const Matmul&, const Matmul&) = default;
};

// One launch on a GPU.
struct GpuKernel {
  std::string binary;  // The SHA-256 of its source, options and compiler.
  std::string entry;
  std::array<int64_t, 3> grid{1, 1, 1};  // Only x goes past 65,535.
  std::array<int, 3> block{1, 1, 1};
  std::optional<Type> shared;  // A DynamicArray, of `shared_length` items.
  int shared_length = 0;
  bool dependent_launch = false;  // It may start while its predecessor drains, and waits for it.
  std::vector<Argument> arguments;
  // An i64 argument of 0. A launcher may put the address of a word there, which the kernel then
  // sets if it meets an index that is out of range.
  std::optional<int> alarm_argument;

  int64_t shared_bytes() const;

  friend bool operator==(const GpuKernel&, const GpuKernel&) = default;
};

// A function in a shared object: entry(arguments, begin, end, scratch) does tasks [begin, end).
// Tasks may be done in any order, by any threads, and give the same bits.
struct HostKernel {
  static constexpr int64_t kMaxScratchBytes = 2 << 20;

  std::string binary;
  std::string entry;
  int64_t tasks = 1;
  int64_t scratch_bytes = 0;  // What each thread needs for itself, as a block needs shared memory.
  std::vector<Argument> arguments;

  friend bool operator==(const HostKernel&, const HostKernel&) = default;
};

using Step = std::variant<GpuKernel, HostKernel, Matmul>;

// How a constant operand is put into the form that a plan's steps read. The form then takes the
// operand's slot. These steps have two slots of their own: the operand, and the form.
struct Preparation {
  static constexpr int kSlots = 2;

  int operand = 0;
  std::string form;  // All plans that name one form of a constant read the same bytes.
  int64_t bytes = 0;
  std::vector<Step> steps;
  std::vector<Step> undo;  // They write the operand from the form. None if the form loses bits.

  friend bool operator==(const Preparation&, const Preparation&) = default;
};

// The names of the binaries that some steps run.
std::set<std::string> BinariesOf(std::span<const Step> steps,
                                 std::span<const Preparation> preparations = {});

// Compiled kernels, by name.
using Binaries = std::map<std::string, std::shared_ptr<const std::string>>;

// What the caller passes in one slot: each operand, then each new output.
struct Tensor {
  Operand view;
  bool written = false;
  // If it holds indices, they must be in [index_least, index_limit).
  std::optional<int64_t> index_limit;
  int64_t index_least = 0;
  bool is_constant = false;  // The problem's const= names it.

  friend bool operator==(const Tensor&, const Tensor&) = default;
};

// How to run one problem. The slot after the tensors' is the workspace.
struct LaunchPlan {
  std::string problem;
  std::string key;
  Environment environment;
  std::string device;
  KernelSku sku;
  std::string variant;
  PlanSource source = PlanSource::kDefault;
  bool provisional = false;
  double time_us = 0;  // Of the problem that its key was tuned on; 0 if it was not measured.
  double bandwidth_share = 0;
  std::string note;  // Why it is not the plan that its caller would expect.
  std::vector<Tensor> tensors;
  int64_t workspace_bytes = 0;
  std::vector<Step> steps;  // None for the daemon's own loops, or if there is nothing to do.
  std::vector<Preparation> preparations;

  friend bool operator==(const LaunchPlan&, const LaunchPlan&) = default;
};

}  // namespace skud
