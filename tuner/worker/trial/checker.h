#pragma once

#include <memory>
#include <string>

#include "kernels/family/catalog.h"
#include "tuner/worker/trial/invariance_check.h"
#include "tuner/worker/trial/setup.h"

namespace skud {

// Whether a variant is right.
struct Verdict {
  std::string refusal;  // Why it could not be launched or judged, if so.
  std::string fault;    // What it got wrong, if anything.
  double error = 0;     // Against the f64 reference; or if it is wrong, against the plain variant.

  bool is_right() const { return refusal.empty() && fault.empty(); }
};

// Holds variants against what one task's outputs should be.
class Checker {
 public:
  virtual ~Checker() = default;

  virtual absl::StatusOr<Verdict> Check(const Candidate& candidate) = 0;

  // How long one run of a simple kernel takes on the task.
  virtual double plain_seconds() const = 0;
};

// What a checker compares candidates with: the task's plain variant, or else its op's reference
// program.
struct Standard {
  std::string name;
  Recipe recipe;
  Recipe comparisons;  // Its sources, like the recipe's, must be compiled before the checker opens.
  std::optional<RowAlone> alone;  // Under batch_invariant. Its sources are among those.
};

// For these `subjects`. `cpu` gives the CPU that a reference program would run on.
absl::StatusOr<Standard> StandardFor(const Task& task, const Catalog& catalog,
                                     std::span<const Candidate> subjects,
                                     absl::FunctionRef<DeviceInfo()> cpu);

// Runs the standard. The setup must be open, and outlive the checker.
absl::StatusOr<std::unique_ptr<Checker>> OpenChecker(TrialSetup& setup, const Standard& standard);

}  // namespace skud
