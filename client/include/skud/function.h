#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "skud/plan.h"

// Tuning a function that runs in this process. See Client::Autotune.

namespace skud {

// A value for each parameter: a number, or one word.
using Configuration = std::map<std::string, std::string>;

// One key of a function.
struct TunedFunction {
  // Its name, which has a dot, and then its key, as in "images.blur image=f32:1000x30 radius=3".
  // A tensor's extents are rounded up to powers of two.
  std::string problem;
  // When either of these changes, its keys are tuned again. Each is a line of up to 256 bytes.
  std::string source;    // A version or a digest of its code.
  std::string compiler;  // With its version.

  // Either a list, of which the first is the default;
  std::vector<Configuration> configurations;
  // or each parameter's values, the default first, and expressions that a configuration must meet.
  std::vector<std::pair<std::string, std::vector<std::string>>> parameters;
  std::vector<std::string> restrictions;

  std::string gpu_model;       // Empty for the CPU.
  int compute_capability = 0;  // Such as 90.

  // These bound the search. With neither, it tries up to 100 configurations.
  int trials = 0;
  std::chrono::milliseconds time{0};
  // For another process that is tuning the key. After it, the default is given.
  std::chrono::milliseconds wait = std::chrono::minutes(10);
  // A step that takes longer has hung.
  std::chrono::milliseconds step_limit = std::chrono::minutes(5);
};

enum class FunctionStep : uint8_t {
  kCheck = 1,  // Run it on copies of what it writes, and judge the result.
  kTime = 2,   // Take one sample of its time.
};

struct StepResult {
  enum class Verdict : uint8_t {
    kRan = 1,
    kFailed = 3,  // It is passed over.
    kWrong = 4,
    kFaulted = 5,  // This process can run no more, as after a CUDA fault. It counts as a crash.
  };

  Verdict verdict = Verdict::kRan;
  // For a check with no reference, a number that is the same for results that agree. Those with the
  // commonest are taken to be right.
  int result = 0;
  double time_us = 0;
  std::string detail;
};

struct FunctionChoice {
  Configuration configuration;
  Plan plan;  // With its source, its time and any note, but no steps.
};

}  // namespace skud
