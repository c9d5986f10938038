#pragma once

#include <string>
#include <vector>

#include "tuner/worker/trial/scratch.h"

namespace skud {

// What an op's reference program makes of a scratch's inputs, kept on the host. The references must
// outlive it.
class WholeReference {
 public:
  struct Finding {
    std::string fault;  // Empty if all is right.
    double error = 0;   // The largest, in the measure of the definition's tolerance.
    uint64_t checksum = 0;
  };

  WholeReference(const Task& task, const Scratch& scratch, Device& device)
      : task_(task), scratch_(scratch), device_(device) {}

  // Runs it, on outputs that start as zeros. InvalidArgument if it writes elsewhere, or its results
  // could show nothing.
  absl::Status Compute(const Program& program, const Binaries& binaries);

  // Holds every element of the candidate's side against it. No input and no band may have changed,
  // and those of the outputs held `poison`.
  absl::StatusOr<Finding> Judge(uint8_t poison) const;

 private:
  // One tensor's storage, between its bands.
  struct Copy {
    Memory memory;
    absl::string_view all;
    std::vector<double> values;  // Of each bit pattern, if it is an output of 16 bits or fewer.
    double root_mean_square = 0;
  };

  absl::StatusOr<std::string> ChangeIn(int operand) const;
  absl::Status Summarise(int slot);
  absl::Status JudgeOutput(int slot, uint8_t poison, Finding& finding) const;
  void JudgePiece(int slot, int64_t start, absl::string_view got, uint8_t poison,
                  Finding& finding) const;

  const Task& task_;
  const Scratch& scratch_;
  Device& device_;
  std::vector<Copy> copies_;
};

}  // namespace skud
