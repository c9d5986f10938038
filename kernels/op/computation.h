#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/plan/device_info.h"
#include "kernels/common/portable/compare.cuh"
#include "kernels/op/op.h"
#include "kernels/op/values.h"

namespace skud {

class Family;
struct Scenario;

using portable::Tolerance;
using TaskTest = std::function<bool(const Task&)>;

// What a call lowers to. It is all that the tuner, the worker and the server know of a problem, and
// each kind of computation has a class of its own. The defaults suit a kind whose extents can be
// changed freely, and whose results differ only by rounding. Immutable.
class Computation {
 public:
  struct Summary {
    // Its part of the key: all that is compiled in, and the extents, usually RoundedUp.
    std::string structure;
    Dims key_extents;
    Dims former_key_extents;  // If decisions were once stored under others, those.

    std::optional<Element> math;  // What it computes in. None if it only moves bits.
    int64_t least_bytes = 0;      // The fewest that it must read and write.
    double work = 0;              // In steps, each of which visits an element or makes 16 products.
    double flops = 0;             // If those are what its speed is given in.
    bool needs_wide_index = false;  // Though no tensor's count or span does.
    // A term of a contract that it does not heed is no part of its key.
    bool heeds_winograd = false;
    bool heeds_i8 = false;
    bool heeds_invariance = true;
  };

  // What its kernels need beyond the usual checks.
  struct Precautions {
    // Its sums are tried on inputs that are all equal, where the errors of rounding add up.
    bool tries_level_values = false;
    // Its long sums are tried on a miniature, where a missing term shows.
    bool shortens_long_sums = false;
    // Every variant is held against the reference, and not only the plain one.
    bool always_asks_reference = false;
    // Passing on some shapes of a key says little of the others, so each is checked if that is
    // quick.
    bool checks_each_shape = false;
    // Its kernels may do anything, so they run in a confined process that is used for nothing else.
    bool runs_confined = false;
    // Raise it when its checks get harder, so that stored winners meet them too.
    int revision = 1;
  };

  // The comparison of one output of a candidate with the plain variant's.
  struct Comparison {
    int slot;
    Values values;
    PrecisionGuarantee guarantee;  // The candidate's.
    // Of the reference's samples: those of this output, and all of them.
    double median_magnitude = 0;
    double largest_magnitude = 0;
  };

  // How the reference is asked about elements that differ from the plain variant's.
  struct Recheck {
    std::optional<int> row_dim;  // The elements along it share most of the reference's work.
    bool is_uniform = false;     // A value that one element may have, any may.
  };

  Computation(Summary given, Precautions needed) : summary(std::move(given)), precautions(needed) {}
  virtual ~Computation() = default;

  // Those that compete for it. Among variants with equal priors, an earlier family's come first.
  virtual std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const = 0;

  // Any more of the key's structure, which depends on the device. InvalidArgument if it cannot run
  // there. The task has no key yet.
  virtual absl::StatusOr<std::string> FitOn(const Task& /*task*/) const { return ""; }

  // InvalidArgument, for a task that its families have no variant for.
  virtual absl::Status WhyNoVariant(const Task& task) const;

  // Steps toward a miniature, the boldest first. Any that is invalid, or lowers otherwise, is
  // passed over.
  virtual std::vector<Problem> SmallerProblems(const Call& call) const;

  // What a variant that is right on the task must also get right to serve its key. `is_legal` says
  // whether the variant can run another task.
  virtual std::vector<Scenario> HarderScenarios(const Task& task, const TaskTest& is_legal) const;

  // One of those that is so quick, and so often telling, that a search tries every variant on it.
  virtual std::optional<Scenario> QuickScenario(const Task& task) const;

  // For the check of batch_invariant: a problem over parts of the same storages. Its outputs are
  // the last of the call's along each dim that it shortens.
  virtual std::optional<Problem> RowAlone(const Call& /*call*/) const { return std::nullopt; }

  // The bytes that an operand's storage repeats during a check.
  virtual std::string InputPattern(const Call& call, int slot, Values values) const;

  // The elements of an output that are held against the reference.
  virtual std::vector<Dims> SamplesOf(const Call& call, int slot) const;

  virtual Tolerance ToleranceOf(const Call& call, const Comparison& comparison) const;

  // Empty if to differ from the plain variant by more than the tolerance is to be wrong.
  virtual std::optional<Recheck> RecheckOf(const Call& /*call*/,
                                           const Comparison& /*comparison*/) const {
    return std::nullopt;
  }

  const Summary summary;
  const Precautions precautions;

 protected:
  // For an output that is rounded once. Its relative part is not positive if the bits must agree.
  Tolerance ToleranceOfRounding(const Call& call, int slot) const;

  // The same for sums in any order, with `more` absolute error on top.
  Tolerance ToleranceOfSums(const Call& call, const Comparison& comparison, Number more = 0) const;
};

// A computation with the description that its families build kernels from.
template <typename Form>
class ComputationOf : public Computation {
 public:
  ComputationOf(Form lowered, Summary given, Precautions needed = {})
      : Computation(std::move(given), needed), form(std::move(lowered)) {}

  const Form form;
};

// Each up to a power of two, as keys have them.
Dims RoundedUp(Dims extents);

// Their product, which may be past any integer.
double CountOf(const Dims& extents);

}  // namespace skud
