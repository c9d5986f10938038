#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/plan/decision.h"

// A *function* is code that only its caller can run, such as a Triton kernel. Its problem is its
// name and then its key, as in "images.blur image=f32:1000x30 radius=3 edge=wrap".

namespace skud {

// The family of all its variants.
inline constexpr char kFunctionFamily[] = "config";

// Whether the first word has a dot, which no op's name has.
bool IsFunctionProblem(absl::string_view problem);

// Tensors' extents are rounded up. They and any whole numbers are the key's extents, so what a
// function has learnt at one size guides the others.
absl::StatusOr<Key> FunctionKey(absl::string_view problem, std::string device_model, Arch arch);

// Nothing is known of its arithmetic, so it has no guarantee.
KernelSku FunctionSku(const Key& key);

// Reads "ROWS=4,method=fft", with or without the family.
absl::StatusOr<Variant> ParseConfiguration(absl::string_view text);
std::string ConfigurationOf(const Variant& variant);

// A variant that has ended one process is stored as condemned under this name, and under its own
// once it has ended two.
inline std::string FirstStrikeOf(const std::string& variant) { return variant + "@once"; }
bool IsFirstStrike(const Trial& trial);

// Only these hold for a function's other keys. What is wrong at one size may be right at another.
inline bool EndedAProcess(const Trial& trial) { return trial.outcome >= Outcome::kFaulted; }

}  // namespace skud
